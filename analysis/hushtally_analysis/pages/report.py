"""Pages that are one file each, and need no network."""

import time
from collections.abc import Mapping
from datetime import date
from os import PathLike
from pathlib import Path

from hushtally.errors import InputError, choices
from hushtally_analysis.comparison import Comparison
from hushtally_analysis.pages.panels import metrics_in, panel_of
from hushtally_analysis.results import Result
from hushtally_analysis.selection import Selection
from hushtally_collector.stores.interface import Store
from hushtally_files.page import write_page


def write_report(
    store: Store,
    path: str | PathLike[str],
    *,
    app: str | None = None,
    since: date | None = None,
    until: date | None = None,
    where: Mapping[str, str] | None = None,
) -> list[Result]:
    """One HTML page of every metric, or every one of `app`. Returns their estimates."""
    metrics = metrics_in(store)
    if app is not None and app not in (apps := sorted({name for name, _ in metrics})):
        raise InputError(f"The store has no app {app!r}. {choices(app, apps)}")
    selections = [
        Selection.of(store, known, since, until, where)
        for (owner, _), known in metrics.items()
        if app in (None, owner)
    ]
    store.settle()
    panels = [panel_of(selection, by_label=True) for selection in selections]
    scope = [f"from {since}"] * bool(since) + [f"until {until}"] * bool(until)
    scope += [f"{name} = {value}" for name, value in (where or {}).items()]
    made = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    write_page(
        Path(path), "hushtally_analysis", "report.html", panels=panels, scope=scope, made=made
    )
    return [panel.result for panel in panels]


def write_comparison(comparison: Comparison, path: Path, data: str) -> None:
    """`data` says what was compared on."""
    write_page(path, "hushtally_analysis", "comparison.html", comparison=comparison, data=data)
