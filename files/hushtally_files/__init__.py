"""The one reader of users' tables, and output in which users' text stays text."""

__all__: list[str] = []
