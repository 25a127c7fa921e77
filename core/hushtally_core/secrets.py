"""Secrets come from a file or the environment, never from a flag that `ps` would show."""

import os
from pathlib import Path

from hushtally_core.textfile import read_text


def read_secret(variable: str, file: str | Path | None = None) -> str | None:
    """The text of `file`, else of the file that VARIABLE_FILE names, else of VARIABLE."""
    if file := file or os.environ.get(f"{variable}_FILE"):
        return read_text(Path(file)).strip()
    return os.environ.get(variable) or None
