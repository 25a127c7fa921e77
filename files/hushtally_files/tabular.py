"""Results as rows, which are the same in a pandas DataFrame as in CSV."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

Rows = tuple[list[str], list[list[object]]]  # the header, and the rest


class Tabular(ABC):
    @abstractmethod
    def _rows(self) -> Rows: ...

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas  # slow to load, and only this needs it

        header, rows = self._rows()
        return pandas.DataFrame(rows, columns=header)


def rows_of(kind: type[Any], records: Iterable[object]) -> Rows:
    """A column for each field of the dataclass `kind`."""
    header = [field.name for field in fields(kind)]
    return header, [[getattr(record, name) for name in header] for record in records]
