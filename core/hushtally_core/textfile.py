"""Turns a user's bytes into text, and reads small text files such as a registry or a list."""

import codecs
import io
import math
import re
import unicodedata
from pathlib import Path
from typing import BinaryIO

from hushtally_core.errors import InputError

MAX_BYTES = 32 * 2**20

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_ENDS_IN_A_NUMBER = re.compile(r"[,;][0-9.]+$")

_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def detect_encoding(file: BinaryIO) -> str:
    """The codec with which to read `file`, chosen from a sample. The file is left closed.

    The caller must still refuse a file that holds a NUL or that the codec cannot decode.
    """
    sample, allowed = _encoding_sample(file)
    if not sample:
        return "utf-8"
    from charset_normalizer import from_bytes  # Slow to load, and an ASCII file never needs it.

    # The library's default threshold would reject ordinary short lines, such as "€,12", and
    # its preemptive behaviour would believe a cell that says "charset=cp1252".
    matches = from_bytes(
        sample, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False
    )
    found = [match.encoding for match in matches]
    # It may rank valid UTF-8 such as "°C" second, and a misread would change a fingerprint.
    return "utf-8-sig" if "utf_8" in found or not found else found[0]


def _encoding_sample(file: BinaryIO) -> tuple[bytes, list[str]]:
    """Whole characters from `file`, and the encodings that the library may choose among.

    The sample is the first line that is not ASCII, or the start of a file of wide characters.
    Offered all encodings at once, the library reads short Western lines as Chinese in UTF-16.
    """
    with io.TextIOWrapper(file, "latin-1") as text:
        head = file.read(512)
        if head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or head.count(0) > len(head) / 8:
            while len(head) > 4 and re.search(rb"[\xd8-\xdb]", head[-2:]):  # Half a surrogate pair.
                head = head[:-4]
            return head, _WIDE_ENCODINGS
        text.seek(0)
        while chunk := text.read(2**16) + text.readline(MAX_BYTES):
            if not chunk.isascii():
                first = next(line for line in chunk.split("\n") if not line.isascii())
                return first.encode("latin-1"), _NARROW_ENCODINGS
    return b"", _NARROW_ENCODINGS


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
    try:
        text = data.decode(detect_encoding(io.BytesIO(data)))
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text, or mixes encodings. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def normal(text: str) -> str:
    """The text in Unicode NFC, so that an accented letter is one value on every platform."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def read_list(path: Path) -> list[str]:
    """The entries of a file that has one on each line, or of a column saved by a spreadsheet.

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
