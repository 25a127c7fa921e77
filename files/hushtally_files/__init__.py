"""The one reader of users' tables, and output in which users' text stays text."""

from hushtally_files.table import Table, open_table

__all__ = ["Table", "open_table"]
