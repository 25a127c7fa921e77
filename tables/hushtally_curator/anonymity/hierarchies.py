"""Generalisation hierarchies, in ARX's form: a value, then ever wider groups, with no header."""

from os import PathLike
from pathlib import Path

from hushtally_core.errors import InputError
from hushtally_core.textfile import normal
from hushtally_files.columns import name_key
from hushtally_files.headerless import headerless_rows


def read_hierarchy(path: str | PathLike[str]) -> dict[str, tuple[str, ...]]:
    """Maps each value to its groups, narrowest first."""
    found: dict[str, tuple[str, ...]] = {}
    spellings: dict[tuple[int, str], str] = {}
    for where, cells in headerless_rows(Path(path), None, "as many as in the first row"):
        value, *groups = map(normal, cells)
        if not groups or not all(groups):
            raise InputError(
                f"{where}: a group is missing. Write each value and then its groups, with the same"
                " number in every row, such as: Bachelors;Degree;*"
            )
        for level, group in enumerate(groups):
            if (first := spellings.setdefault((level, name_key(group)), group)) != group:
                raise InputError(
                    f"{where}: the group {group!r:.60} differs from {first!r:.60} only in case or"
                    " spacing. Spell them alike, or give one another name."
                )
        if found.setdefault(value, tuple(groups)) != tuple(groups):
            raise InputError(f"{where}: {value!r:.60} is already in other groups. Keep one row.")
    return found
