"""Generalisation hierarchies, in ARX's form: a value, then ever wider groups, with no header."""

from os import PathLike
from pathlib import Path

from hushtally.errors import InputError
from hushtally_files.headless import headless_rows


def read_hierarchy(path: str | PathLike[str]) -> dict[str, tuple[str, ...]]:
    """Each value's groups, from the narrowest."""
    found: dict[str, tuple[str, ...]] = {}
    for where, (value, *groups) in headless_rows(Path(path), None, "as many as in the first row"):
        if not groups or not all(groups):
            raise InputError(
                f"{where}: a group is missing. Write each value and then its groups, with the same"
                " number in every row, such as: Bachelors;Degree;*"
            )
        if found.setdefault(value, tuple(groups)) != tuple(groups):
            raise InputError(f"{where}: {value!r:.60} is already in other groups. Keep one row.")
    return found
