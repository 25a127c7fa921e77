"""Reads users' tables, and writes terminal, CSV and HTML output with their text escaped."""

__all__: list[str] = []
