"""The Redis store. docs/formats.md lists its keys."""
