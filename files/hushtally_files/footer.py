"""Recognises the totals and notes that spreadsheets and reports put among their rows."""

import re
from collections.abc import Sequence

from hushtally_files.numbers import is_number

_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt(ergebnis)?|totaal|totale|total g[eé]n[eé]ral"
    r"|合计|合計|итого)\b[\s:]*(\(.*\)|[\d.,]+( \w+)?)?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(sources?|notes?)\s*:|(generated|exported|downloaded)(:| on | at | by )|©|# "
    r"|\(?\d+ (rows?|records?)\b|```",
    re.IGNORECASE,
)


def is_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(label))


def is_footer(cells: Sequence[str], after_blank: bool) -> bool:
    """Whether a table's last row may be a total or a note instead of data."""
    label, *rest = [cell for cell in cells if cell] or [""]
    if len(cells) == 1:
        # One column has nothing to add up, so the bare word "total" is a value.
        return bool(_NOTE.match(label)) or (is_total(label) and any(map(str.isdigit, label)))
    if is_total(label):
        return all(cell == "-" or is_number(cell.strip("%$€£ ")) for cell in rest)
    return not rest and (bool(_NOTE.match(label)) or (after_blank and " " in cells[0]))
