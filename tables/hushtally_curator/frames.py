"""Tables as DataFrames of text, from files and back to them."""

import csv
import gzip
import io
import re
from array import array
from collections import defaultdict
from itertools import count, islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from hushtally_core.errors import InputError
from hushtally_curator.columns import MARKS
from hushtally_files.numbers import is_number
from hushtally_files.output import escape_formula
from hushtally_files.paths import refuse_input, replacing
from hushtally_files.table import open_table

_ROWS_AT_A_TIME = 4096
# It begins like a formula but can call nothing, as with a telephone number.
_HARMLESS = re.compile(r"[+-][\d\s().,%-]*")
_NOT_CSV = (".parquet", ".xlsx", ".xls", ".json", ".toml", ".db", ".zip", ".bz2", ".xz", ".zst")


def read_frame(
    path: str | PathLike[str], *, expect: tuple[str, ...] = (), empty: bool = False
) -> pd.DataFrame:
    """Every cell stays the text that it was, so nothing is reformatted on the way out.

    `expect` names columns that must be there. With `empty`, there may be no rows.
    """
    with open_table(path, expect=expect) as table:
        seen = [defaultdict[str, int](count().__next__) for _ in table.columns]
        codes, rows = [array("i") for _ in table.columns], table.rows()
        while some := [cells for _, cells in islice(rows, _ROWS_AT_A_TIME)]:
            for known, column, cells in zip(seen, codes, zip(*some, strict=True), strict=True):
                column.extend(map(known.__getitem__, cells))
    if not codes[0] and not empty:
        raise InputError(f"{path} has a header but no rows. Give a file with data.")
    columns = (
        pd.Categorical.from_codes(np.asarray(column), pd.Index(list(known), dtype=object))
        for known, column in zip(seen, codes, strict=True)
    )
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(list(table.columns), axis=1)
    frame.attrs[MARKS] = {n: table.decimal_marks(at) for at, n in enumerate(table.columns)}
    return frame


def check_output(path: Path, *inputs: Path | None) -> None:
    """Raises if a table cannot go to `path`, or it is one of `inputs`."""
    refuse_input(path, *inputs)
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise InputError(f"{path} cannot be written. Name a file, in a folder that exists.")
    if path.suffix.lower() in _NOT_CSV:
        raise InputError(f"{path} would hold CSV. Name it .csv, .tsv, .csv.gz or .tsv.gz.")


def write_frame(frame: pd.DataFrame, path: str | PathLike[str], *, exact: bool = False) -> int:
    """All or nothing, as CSV or TSV, and gzipped if the name says so.

    Unless `exact`, a cell that a spreadsheet would run gets an apostrophe in front. Returns how
    many did.
    """
    path, guarded, columns = Path(path), 0, []
    check_output(path)
    for place in range(frame.shape[1]):
        codes, texts = _texts(frame.iloc[:, place])
        safe = texts if exact else list(map(_guarded, texts))
        guarded += int(
            np.array([a != b for a, b in zip(texts, safe, strict=True)], bool)[codes].sum()
        )
        columns.append((np.array(safe, object), codes.astype(np.int32)))
    header = [str(name) if exact else _guarded(str(name)) for name in frame.columns]

    suffixes = [suffix.lower() for suffix in path.suffixes]
    with replacing(path) as raw:
        packed = gzip.GzipFile("", "wb", 6, raw) if suffixes[-1:] == [".gz"] else None
        text = io.TextIOWrapper(packed or raw, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text, delimiter="\t" if ".tsv" in suffixes[-2:] else ",")
        writer.writerow(header)
        for at in range(0, len(frame), _ROWS_AT_A_TIME):
            cells = (texts[codes[at : at + _ROWS_AT_A_TIME]].tolist() for texts, codes in columns)
            writer.writerows(zip(*cells, strict=True))
        text.detach()
        if packed:
            packed.close()
    return guarded


def _texts(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    if (
        cells.dtype == object or cells.dtype == np.float32
    ):  # where 1 and True are equal, or 0.1 is not
        cells = pd.Series(list(map(str, cells.to_numpy())), dtype=object).mask(
            cells.isna().to_numpy()
        )
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return codes, ["" if pd.isna(each) is True else str(each) for each in values.tolist()]


def _guarded(text: str) -> str:
    safe = str(escape_formula(text))
    return text if safe == text or is_number(text) or _HARMLESS.fullmatch(text) else safe
