"""Decodes the mean of numbers, on a scale where the range runs from 0 to 1.

Each symbol stands for a value, chosen so that a report's expected value is the true one. The mean
of those is unbiased. The events are taken as given, so the only variance is the noise's.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hushtally_analysis.decoders.decoder import Decoded, Decoder, Floats, Oddity
from hushtally_analysis.decoders.symbols import outside
from hushtally_core.mechanisms.favouring import Favouring
from hushtally_core.mechanisms.laplace import Laplace
from hushtally_core.mechanisms.numbers import WHOLE, NumberRandomiser
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_core.mechanisms.windows import STEPS, Hybrid, SquareWave
from hushtally_store.counting import Counts, total

MEAN = "mean"

# For each step of a grid, the chance of each symbol; and the value that each symbol stands for.
Part = tuple[Floats, Floats]


def chances(randomiser: NumberRandomiser, values: Floats) -> Floats:
    """A row for each true value, with the chance of each symbol."""
    columns = []
    for rows, _ in _parts(randomiser):
        exact = values * (len(rows) - 1)
        below = np.minimum(exact.astype(int), len(rows) - 2)
        up = (exact - below)[:, None]
        columns.append((1 - up) * rows[below] + up * rows[below + 1])
    return np.hstack(columns)


@lru_cache(maxsize=8)
def _parts(randomiser: NumberRandomiser) -> list[Part]:
    if isinstance(randomiser, Hybrid):
        narrow = randomiser.wide.even / SCALE
        return [_window(randomiser.wide, 1 - narrow), _window(randomiser.narrow, narrow)]
    if isinstance(randomiser, SquareWave):
        return [_window(randomiser.wide, 1)]
    assert isinstance(randomiser, Laplace)
    ratio, grid = randomiser.ratio / SCALE, np.arange(randomiser.layout.symbols) - randomiser.reach
    rows = (
        ratio ** np.abs(grid - np.arange(randomiser.steps + 1)[:, None]) * (1 - ratio) / (1 + ratio)
    )
    rows[:, [0, -1]] /= 1 - ratio  # each end also holds all that lies past it
    return [(rows, stands_for(randomiser))]


def _window(favouring: Favouring, weight: float) -> Part:
    steps, symbols = favouring.symbols - favouring.favoured, np.arange(favouring.symbols)
    past = symbols - np.arange(steps + 1)[:, None]
    inside = (past >= 0) & (past < favouring.favoured)
    rows = weight * (favouring.q / SCALE + inside * (favouring.extra / SCALE))
    return rows, 0.5 + (symbols - symbols.mean()) / (steps * (SCALE - favouring.even) / SCALE)


def stands_for(randomiser: NumberRandomiser) -> Floats:
    if not isinstance(randomiser, Laplace):
        return np.concatenate([values for _, values in _parts(randomiser)])
    grid = np.arange(randomiser.layout.symbols, dtype=float) - randomiser.reach
    # What was kept within an end lay on average this far past it.
    grid[[0, -1]] += np.array([-1, 1]) * (randomiser.ratio / (SCALE - randomiser.ratio))
    return grid / randomiser.steps


def _noise(randomiser: NumberRandomiser) -> tuple[float, float]:
    """A report's variance is a + b·(value - 1/2)², taken where rounding adds the most."""
    steps = randomiser.steps if isinstance(randomiser, Laplace) else STEPS
    values = np.array([steps // 2 + 0.5, 0.5]) / steps
    errors = stands_for(randomiser) - values[:, None]
    (middle, end), (near, far) = (
        (chances(randomiser, values) * errors**2).sum(axis=1),
        (values - 0.5) ** 2,
    )
    growth = 0.0 if isinstance(randomiser, Laplace) else float((end - middle) / (far - near))
    return float(middle), growth


def _decode(randomiser: NumberRandomiser, counts: Counts, _: Sequence[str]) -> Decoded:
    reports, (least, growth) = total(counts), _noise(randomiser)
    centred, weights = stands_for(randomiser) - 0.5, counts[:, 0] / reports
    mean = float(weights @ centred)
    spread = (weights @ centred**2 - least) / (1 + growth)
    variance = least + growth * float(np.clip(spread, min(mean**2, 0.25), 0.25))
    # At a large ε, a window's error is a few long jumps.
    step = 0.0 if isinstance(randomiser, Laplace) else float(centred.max()) / reports
    raw, variances = np.r_[mean + 0.5], np.r_[variance / reports]
    return Decoded([MEAN], raw, variances, np.zeros(1), complete=False, step=step)


def _support(randomiser: NumberRandomiser, position: int) -> list[tuple[int, int]]:
    own, *ends = chances(randomiser, np.array([position / WHOLE, 0, 1]))
    likely = (own >= 0.999 * np.maximum(*ends)) & (own > 1.0001 * np.minimum(*ends))
    return [(symbol, 0) for symbol in np.flatnonzero(likely).tolist()]


def _oddities(randomiser: NumberRandomiser, counts: Counts) -> list[Oddity]:
    parts, hits = _parts(randomiser), counts[:, 0].astype(float)
    low, high = (
        np.concatenate([end(rows, axis=0) for rows, _ in parts]) for end in (np.min, np.max)
    )
    found = outside(hits, low, high)
    if len(parts) > 1:  # the coin that picks a part ignores the value
        shares = np.array([rows[0].sum() for rows, _ in parts])
        found += outside(np.add.reduceat(hits, [0, len(parts[0][1])]), shares, shares)
    return found


def _variances(randomiser: NumberRandomiser, _: Floats, reports: float) -> Floats:
    """Of the mean, for values spread evenly."""
    least, growth = _noise(randomiser)
    return np.array([(least + growth / 12) / reports])


def _simulate(
    randomiser: NumberRandomiser,
    values: Sequence[str],
    events: NDArray[np.int64],
    generator: np.random.Generator,
) -> Counts:
    odds = chances(randomiser, np.array([randomiser.clean(value) for value in values]) / WHOLE)
    drawn = generator.multinomial(events, odds / odds.sum(axis=1, keepdims=True))
    return np.asarray(drawn.sum(axis=0)[:, None])


NUMBERS = Decoder(_decode, _support, _oddities, _variances, _simulate)
