"""Reads secrets from files or the environment. A flag would not do, because `ps` shows flags."""

import os
from pathlib import Path

from hushtally_core.textfile import read_text


def read_secret(variable: str, file: str | Path | None = None) -> str | None:
    """Read `file` if given, or else the file named by $VARIABLE_FILE, or else $VARIABLE."""
    if file := file or os.environ.get(f"{variable}_FILE"):
        return read_text(Path(file)).strip()
    return os.environ.get(variable) or None
