"""The base class of results that convert to rows, so that CSV and pandas show the same table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

Rows = tuple[list[str], list[list[object]]]


class Tabular(ABC):
    @abstractmethod
    def to_rows(self) -> Rows:
        """The column names, and a list of cells for each row."""

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas  # Imported here because it is slow to load.

        header, rows = self.to_rows()
        return pandas.DataFrame(rows, columns=header)


def rows_of(kind: type[Any], records: Iterable[object]) -> Rows:
    """The records as rows, with a column for each field of the dataclass `kind`."""
    header = [field.name for field in fields(kind)]
    return header, [[getattr(record, name) for name in header] for record in records]
