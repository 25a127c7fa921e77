"""Record linkage: which true values a released cell may stand for, and which rows fit a person."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushtally_curator.anonymity.dimensions import ANY, EMPTY
from hushtally_curator.columns import Codes, Floats
from hushtally_curator.schema import Field
from hushtally_evaluation.layout import edges_of

_PAIRS_AT_A_TIME = 2**22
_LEAST_DOUBT = 1e-12
# A cap on the rows assumed to share a span, since several equivalence classes may show one span.
_MOST_SHARING = 10

Span = tuple[float, float]  # both ends included; NaN for an empty cell


@dataclass(frozen=True)
class Cover:
    """One released column. The true value of row i may be any value in `spans[codes[i]]`."""

    codes: Codes
    spans: list[list[Span]]
    doubt: float = 0
    """With noise, other values are doubt / (1 + doubt) times as likely to give the same cell."""
    tight: bool = False
    """Whether each end of a span is some member's true value."""

    def fits(self, cells: Floats) -> NDArray[np.bool_]:
        """A matrix that says whether each true cell fits each released row."""
        values, places = np.unique(cells, return_inverse=True)
        return np.asarray(self._holds(values)[:, self.codes][places])

    def evidence(self, cells: Floats, strangers: Floats) -> NDArray[np.float32]:
        """For each true cell and released row, the log likelihood ratio of person to stranger."""
        values, places = np.unique(cells, return_inverse=True)
        usual, counts = np.unique(strangers, return_counts=True)
        fitting, doubt = counts @ self._holds(usual) + 1, max(self.doubt, _LEAST_DOUBT)
        odds = (doubt + self._holds(values)) / (doubt + fitting / (len(strangers) + 1))
        if self.tight:  # Someone with a rare value at a span's end is probably the member there.
            at = usual.searchsorted(values).clip(max=len(usual) - 1)
            same = (usual[at] == values) | (np.isnan(usual[at]) & np.isnan(values))
            sharing = np.bincount(self.codes, minlength=len(self.spans)).clip(1, _MOST_SHARING)
            alike = counts[at] * same + 1
            odds *= 1 + self._holds(values, ends=True) * fitting / sharing / alike[:, None]
        return np.asarray(np.log(odds).astype(np.float32)[:, self.codes][places])

    def _holds(self, values: Floats, *, ends: bool = False) -> NDArray[np.bool_]:
        """Whether each value is inside each list of spans or, with `ends`, at an end of one."""
        low, high = np.array([span for each in self.spans for span in each]).T
        asked = values[:, None]
        within = (asked == low) | (asked == high) if ends else (asked >= low) & (asked <= high)
        within |= np.isnan(asked) & np.isnan(low)
        starts = np.cumsum([0, *map(len, self.spans[:-1])])
        return np.asarray(np.logical_or.reduceat(within, starts, axis=1))

    def draw(self) -> Floats:
        rng, sizes = np.random.default_rng(), np.array(list(map(len, self.spans)))
        picks = (sizes.cumsum() - sizes)[self.codes] + rng.integers(sizes[self.codes])
        low, high = np.array([span for each in self.spans for span in each])[picks].T
        return np.asarray(low + (high - low) * rng.random(len(picks)))


@dataclass(frozen=True)
class ReleasedRows:
    covers: list[Cover]
    cells: Floats
    """One table of values that is consistent with `covers`."""

    def fits(self, cells: Floats, known: list[int]) -> Iterator[NDArray[np.int16]]:
        """How many `known` columns fit, for each person and released row, in blocks of people."""
        for some in self._parts(cells):
            count = np.zeros((len(some), len(self.cells)), np.int16)
            for place in known:
                count += self.covers[place].fits(some[:, place])
            yield count

    def evidence(self, cells: Floats, strangers: Floats) -> Iterator[NDArray[np.float32]]:
        """The evidence of all the columns together, in the same blocks as `fits`."""
        for some in self._parts(cells):
            total = np.zeros((len(some), len(self.cells)), np.float32)
            for place, cover in enumerate(self.covers):
                total += cover.evidence(some[:, place], strangers[:, place])
            yield total

    def _parts(self, cells: Floats) -> Iterator[Floats]:
        step = max(_PAIRS_AT_A_TIME // len(self.cells), 1)
        return (cells[at : at + step] for at in range(0, len(cells), step))


def exact_cover(column: Floats) -> Cover:
    values, codes = np.unique(column, return_inverse=True)
    return Cover(codes, [[(value, value)] for value in values.tolist()])


def bin_cover(field: Field, bins: Codes, epsilon: float) -> Cover:
    """The cover of a column whose bins went through randomised response."""
    doubt = 1 / math.expm1(epsilon)
    if not field.range:
        return Cover(bins, [[(value, value)] for value in _every_category(field)], doubt)
    edges = edges_of(field).tolist()
    spans = zip(edges[:-1], [*np.nextafter(edges[1:-1], -np.inf), edges[-1]], strict=True)
    return Cover(bins, [*([span] for span in spans), [(np.nan, np.nan)]], doubt)


def read_cover(field: Field, texts: list[str]) -> Cover:
    """Parses the cells that `anonymize` wrote for a column of numbers or of category indices."""

    def spans(text: str) -> list[Span]:
        if text == ANY:
            return [(value, value) for value in _every_category(field)]
        parts = text.split(" or ") if field.range else text.strip("{}").split(", ")
        ends = [[_number(end) for end in part.strip("[]").split(", ")] for part in parts]
        return [(each[0], each[-1]) for each in ends]

    codes, distinct = pd.factorize(pd.Series(texts, dtype=object))
    return Cover(codes, list(map(spans, distinct)), tight=True)


def _every_category(field: Field) -> list[float]:
    return [*range(len(field.categories)), np.nan]


def _number(text: str) -> float:
    return np.nan if text in ("", EMPTY) else float(text)
