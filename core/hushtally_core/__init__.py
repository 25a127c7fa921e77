"""What a metric is: the registry, kinds of metric, mechanisms, fingerprints, periods and errors.

Every other package builds on this one. It starts no thread, opens no socket and writes no file.
"""

__all__: list[str] = []
