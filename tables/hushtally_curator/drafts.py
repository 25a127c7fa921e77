"""Drafts a dataset file. It copies the columns' names, and no value from any row."""

import json
import os
import re
from os import PathLike
from pathlib import Path

from hushtally_core.errors import InputError
from hushtally_curator.columns import is_missing
from hushtally_curator.frames import read_frame
from hushtally_files.numbers import read_number

_HEAD = """\
# What analysts may ask about this table. Everything in this file is treated as public.
source = {source}

# The total that all queries together may ever spend. It is never refilled.
epsilon = 1.0
# delta = 1e-5        # needed for Gaussian noise, and for each `sites train`
{decimal}
# If someone can have several rows, name the column of their ids. ε then covers the person.
# person = "id"
# max_rows = 3

# rows = 10000        # roughly, and only if that is public already; --explain uses it

# [analysts.ann]      # then run: hushtally table token THIS_FILE ann
# epsilon = 0.5

# Only the columns that you fill in below can be asked about. Take each range and each list of
# categories from public knowledge, never from the rows. The kind of each is a guess.
# Leave out names and ids.
"""


def draft_dataset(source: str | PathLike[str], path: str | PathLike[str]) -> None:
    """Writes a draft for the table `source` to `path`, which must not exist yet."""
    frame, path, sections, commas = read_frame(source, empty=True), Path(path), [], False
    for place, name in enumerate(frame.columns):
        sample = frame.iloc[:, place].cat.categories[:1000]
        texts = [text for text in sample if not is_missing(text)]
        point, comma = (sum(read_number(text, mark) is not None for text in texts) for mark in ".,")
        numbers = max(point, comma) > len(texts) / 2
        commas |= numbers and comma > point
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)
        blank = "range = [LOW, HIGH]" if numbers else 'categories = ["ONE", "ANOTHER"]'
        sections += [f"\n# [columns.{key}]\n# {blank}\n"] * bool(name)
    relative = Path(os.path.relpath(Path(source).resolve(), path.resolve().parent)).as_posix()
    head = _HEAD.format(source=_quoted(relative), decimal='decimal = ","\n' if commas else "")
    try:
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(head + "".join(sections))
    except FileExistsError:
        raise InputError(f"{path} exists already. Choose another name with --out.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Check the folder.") from None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
