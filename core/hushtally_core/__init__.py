"""What a metric is: the registry, kinds of metric, mechanisms, fingerprints, periods and errors.

Every other package builds on this one. It starts no thread and writes no file. Only `endpoint`
touches the network, since the SDK, the collector and the sites all need the same TLS rules.
"""
