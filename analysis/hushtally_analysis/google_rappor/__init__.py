"""Decodes the files of Google's RAPPOR tools. See docs/analysts/google-rappor.md."""
