"""The Redis store. docs/contributors/formats.md lists its keys."""
