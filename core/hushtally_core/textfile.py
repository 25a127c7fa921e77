"""Reads small text files (a registry, a list of categories) however an editor saved them."""

import codecs
import re
import unicodedata
from pathlib import Path

from hushtally_core.errors import InputError

MAX_BYTES = 32 * 2**20

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_ENDS_IN_A_NUMBER = re.compile(r"[,;][0-9.]+$")

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_or_marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes prove; None leaves UTF-8 and Windows-1252."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:512:2].count(0), head[1:512:2].count(0)
    if max(even, odd) > max(len(head[:512]) // 8, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def unreadable(path: Path, error: OSError) -> InputError:
    """The error to show for a file that would not open."""
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path} does not exist. Check the path.")
    if isinstance(error, IsADirectoryError):
        return InputError(f"{path} is a folder. Give the path of a file.")
    return InputError(f"{path} cannot be read: {error.strerror}. Check the path and its mode.")


def read_text(path: Path) -> str:
    """The file's text, with every line ending made a line feed."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Use a smaller file.")
    text = _decode(data)
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text, or mixes encodings. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _decode(data: bytes) -> str | None:
    proven = wide_or_marked_encoding(data)
    try:
        return data.decode(proven or "utf-8")
    except UnicodeDecodeError:
        # A file with some valid UTF-8 beyond ASCII is damaged UTF-8, not Windows-1252.
        if proven or not data.decode("utf-8", "ignore").isascii():
            return None
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return None


def normal(text: str) -> str:
    """NFC, so that an accented letter is the same value however a platform spells it."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def read_list(path: Path) -> list[str]:
    """One entry a line, or one column as a spreadsheet saves it.

    Blank lines, and spaces around an entry, are ignored.
    """
    lines = [entry for line in read_text(path).split("\n") if (entry := line.strip())]
    for delimiter in ",;":
        if len(lines) > 1 and all(line.endswith(delimiter) for line in lines):
            lines = [entry for line in lines if (entry := line.rstrip(f"{delimiter} "))]
    if len(lines) > 1 and _is_table(lines, path.suffix.lower()):
        raise InputError(
            f"{path} looks like a table of several columns. Keep only the values, one a line with"
            " no header. If each line is one value, put it in double quotes."
        )
    unquoted = (
        line[1:-1].replace('""', '"').strip() if _QUOTED.fullmatch(line) else line for line in lines
    )
    return [entry for entry in unquoted if entry]


def _is_table(lines: list[str], suffix: str) -> bool:
    if all("\t" in line and not _QUOTED.fullmatch(line) for line in lines):
        return True
    first, *rest = (bool(_ENDS_IN_A_NUMBER.search(line)) for line in lines)
    # With no header, such lines may be values, as "iPhone14,2" is. Then the file's name decides.
    return all(rest) and (suffix == ".csv" if first else bool(re.search("[,;]", lines[0])))
