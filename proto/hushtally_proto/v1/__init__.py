"""Version 1 of the wire format: collector.proto and the code generated from it."""
