"""The `.hushtally` folder beside a dataset file, which holds its ledger and its snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushtally_core.clock import Clock, system_clock
from hushtally_curator.budget.ledger import Ledger, LedgerError, open_ledger

LEDGER_FILE = "ledger.db"

_IN_USE = "in-use"  # an empty file, which tells a lost ledger from one that was never created


def has_ledger(folder: Path) -> bool:
    return (folder / LEDGER_FILE).is_file() and (folder / LEDGER_FILE).stat().st_size > 0


def has_lost_ledger(folder: Path) -> bool:
    # The pattern also finds the marker when every file in the folder has been gzipped.
    return any(folder.glob(f"{_IN_USE}*")) and not has_ledger(folder)


class LedgerFolder:
    def __init__(self, dataset_file: Path, clock: Clock = system_clock) -> None:
        self.path = dataset_file.with_name(f"{dataset_file.name.removesuffix('.toml')}.hushtally")
        self.clock = clock

    @contextmanager
    def ledger(self, *, write: bool = True) -> Iterator[Ledger]:
        """Opens one transaction. The first call creates the folder and the ledger."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        file, marker = self.path / LEDGER_FILE, self.path / _IN_USE
        if has_lost_ledger(self.path):
            raise LedgerError(
                f"The ledger {file} is gone, so what was spent is unknown. Restore a backup."
            )
        with open_ledger(file, write=write or not marker.exists(), clock=self.clock) as ledger:
            yield ledger
        if not marker.exists():
            marker.touch()
