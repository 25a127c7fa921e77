"""The HTML report that compares a table's columns before and after `privatize`."""

from os import PathLike
from pathlib import Path

import numpy as np

from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.settings import Settings
from hushtally_curator.columns import Floats
from hushtally_curator.noisy_columns import Noised, Privatized, noisy_numbers, number_kind
from hushtally_files.page import write_page

_EPSILONS = (0.1, 0.2, 0.5, 1, 2, 5, 10)
_TRIED = 2000  # the number of cells that are sampled to measure the error at each ε
_BINS = 40


def write_noise_report(result: Privatized, path: str | PathLike[str]) -> None:
    """Writes the report. It holds true values, so it is for the table's owner only."""
    charts = [_charts(each, result._values.get(each.column)) for each in result.columns]
    write_page(Path(path), "hushtally_curator", "noise.html", result=result, charts=charts)


def _charts(column: Noised, values: tuple[Floats, Floats] | None) -> dict[str, object]:
    if not column.cells:
        return {}
    used = min(max(float(f"{column.epsilon:.3g}"), MIN_EPSILON), MAX_EPSILON)
    epsilons = sorted({*_EPSILONS, used})
    if values is None or column.range is None:
        others = len(column.shares) - 1
        errors = [others / (np.exp(epsilon) + others) for epsilon in epsilons]
        shares = sorted(column.shares, key=lambda each: -each.before)[:30]
        return {"epsilons": epsilons, "errors": errors, "shares": shares}
    # Only the owner sees these trial runs, so they cost no privacy.
    tried = np.random.default_rng().choice(values[0], _TRIED)
    keys = ({"epsilon": epsilon, "range": list(column.range)} for epsilon in epsilons)
    trials = (number_kind(column.mechanism, Settings(each, Path())) for each in keys)
    low, high = np.quantile(values[1], [0.01, 0.99])
    edges = np.linspace(min(low, column.range[0]), max(high, column.range[1]), _BINS + 1)
    return {
        "epsilons": epsilons,
        "errors": [float(np.abs(noisy_numbers(each, tried) - tried).mean()) for each in trials],
        "centres": ((edges[1:] + edges[:-1]) / 2).tolist(),
        "bins": [(np.histogram(each, edges)[0] / len(each)).tolist() for each in values],
        "boxes": [np.quantile(each, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist() for each in values],
    }
