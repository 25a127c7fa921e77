"""Decodes the files of Google's RAPPOR tools. docs/google-rappor.md gives their formats."""
