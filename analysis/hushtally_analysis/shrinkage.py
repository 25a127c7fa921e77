"""The best estimate of each share, by empirical Bayes.

The raw estimates together show what kind of list this is: flat, heavy-tailed, mostly empty. Each
prior in `priors` is weighted by how well it explains them, which gives each value a posterior.
The median of that has the least expected absolute error. Under the condition that shares sum to 1,
the least comes from taking every posterior at one common quantile instead.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from hushtally_analysis.decoders.decoder import Decoded, Floats
from hushtally_analysis.priors import Priors, priors_for

# In a longer list than this, values with nearly the same estimate and error share one posterior.
_MOST_APART = 1000
# The fitted prior has the weight of this many values, so a longer list can reshape it.
_FIRMNESS = 300
# A shorter list than this says too little about its shape, so its shares are mixed with `_nearest`.
_ENOUGH_VALUES = 20


def best_shares(decoded: Decoded) -> Floats:
    """Shares that are at least 0 and sum to 1, or to at most 1 if the list is not complete."""
    if decoded.selected:  # values that were picked for being large would mislead the prior
        return _nearest(decoded.raw, decoded.complete)
    # The floor is below any real error, and the ceiling stands in for "unknown".
    variance = np.clip(decoded.variance_at(decoded.raw), 1e-24, 1e12)
    raw, errors = decoded.raw, np.sqrt(variance)
    if decoded.complete:  # the true shares sum to 1, so any excess is noise
        raw = raw - (raw.sum() - 1) * variance / variance.sum()
    else:  # unlisted strings give errors a long tail, which could pass for many small shares
        errors = errors + 0.6 * decoded.step
    raw = np.clip(raw, -5 * errors, 1 + 5 * errors)

    first, group, sizes = _groups(raw, errors)
    priors = priors_for(len(raw), decoded.complete)
    quantiles = _posteriors(raw[first], errors[first], sizes, priors)
    # Far from 0 the prior hardly matters, so a value keeps its distance from its group's first one.
    apart = np.where(raw > 10 * errors, raw - raw[first][group], 0)

    def shares_at(level: float) -> Floats:
        return np.maximum(quantiles(level)[group] + apart, 0)

    if decoded.complete or shares_at(0.5).sum() > 1:
        shares = shares_at(_level(shares_at, 1, 1e-6, 1 - 1e-9)) + 1e-300
        shares /= shares.sum()
    else:
        # Medians add up to too little, so lean toward the raw total where that costs little.
        shares = shares_at(_level(shares_at, min(float(raw.sum()), 1), 0.5, 0.62))
        shares /= max(float(shares.sum()), 1)
    shares[shares < 1e-15] = 0
    trust = min(len(raw) / _ENOUGH_VALUES, 1)
    return shares if trust == 1 else trust * shares + (1 - trust) * _nearest(raw, decoded.complete)


def _level(shares_at: Callable[[float], Floats], total: float, low: float, high: float) -> float:
    """The quantile, from `low` to `high`, at which the shares come nearest to `total`."""
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if shares_at(middle).sum() < total else (low, middle)
    return high


def _nearest(raw: Floats, complete: bool) -> Floats:
    """The nearest possible shares: a projection onto the simplex."""
    shift = np.max((np.cumsum(np.sort(raw)[::-1]) - 1) / np.arange(1, len(raw) + 1))
    shares: Floats = np.clip(raw - (shift if complete else max(shift, 0)), 0, 1)
    return shares


def _groups(raw: Floats, errors: Floats) -> tuple[NDArray[np.intp], ...]:
    """Each group's first value, each value's group, and each group's size."""
    keys = np.arange(len(raw), dtype=float)
    if len(raw) > _MOST_APART:
        # Steps of a sixteenth of an error, which widen far from 0.
        keys = np.round(320 * np.arcsinh(raw / errors / 20)) + 1e6 * np.round(16 * np.log(errors))
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


def _posteriors(
    raw: Floats, errors: Floats, sizes: NDArray[np.intp], priors: Priors
) -> Callable[[float], Floats]:
    """A function from a level to that quantile of each posterior."""
    edges = priors.edges
    below = ndtr((edges - raw[:, None]) / errors[:, None])
    at_zero = np.exp(-0.5 * (raw / errors) ** 2) / (errors * np.sqrt(2 * np.pi))
    likelihood = np.column_stack([at_zero, np.diff(below[:, 1:]) / np.diff(edges[1:])]) + 1e-100

    fits = likelihood @ priors.masses.T
    evidence = sizes @ np.log(fits) + priors.log_weights
    live = evidence > evidence.max() - 15
    weights, masses = np.exp(evidence[live] - evidence.max()), priors.masses[live]
    fitted = weights @ masses / weights.sum()
    start = likelihood * ((weights / fits[:, live]) @ masses)
    mass = start / start.sum(axis=1, keepdims=True)
    for _ in range(3 + int(sizes.sum()) // _FIRMNESS // 4):
        mass = start * (_FIRMNESS + sizes @ mass / fitted)
        mass /= mass.sum(axis=1, keepdims=True)
    cumulative, rows = mass.cumsum(axis=1), np.arange(len(raw))

    def quantiles(level: float) -> Floats:
        cell = np.minimum((cumulative < level).sum(axis=1), mass.shape[1] - 1)
        # The prior is flat within a cell, so there the posterior is a slice of the noise's law.
        rest = np.clip((cumulative[rows, cell] - level) / (mass[rows, cell] + 1e-300), 0, 1)
        inside = rest * below[rows, cell] + (1 - rest) * below[rows, cell + 1]
        found: Floats = raw + errors * ndtri(np.clip(inside, 0, 1))
        return np.clip(found, edges[cell], edges[cell + 1])

    return quantiles
