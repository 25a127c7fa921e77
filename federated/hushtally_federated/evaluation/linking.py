"""Which true values a released cell could stand for, and so which released rows fit a person."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushtally_curator.classes.dimensions import ANY, EMPTY
from hushtally_curator.columns import Codes, Floats
from hushtally_curator.schema import Field
from hushtally_federated.evaluation.subject import edges_of

_PAIRS_AT_A_TIME = 2**22

Span = tuple[float, float]  # both ends included; NaN for an empty cell


@dataclass(frozen=True)
class Cover:
    """Released row i could be any value in `spans[codes[i]]`."""

    codes: Codes
    spans: list[list[Span]]

    def fits(self, cells: Floats) -> NDArray[np.bool_]:
        """For each of these true cells and each released row."""
        values, places = np.unique(cells, return_inverse=True)
        low, high = np.array([span for each in self.spans for span in each]).T
        within = (values[:, None] >= low) & (values[:, None] <= high)
        within |= np.isnan(values)[:, None] & np.isnan(low)
        starts = np.cumsum([0, *map(len, self.spans[:-1])])
        return np.asarray(np.logical_or.reduceat(within, starts, axis=1)[:, self.codes][places])

    def draw(self) -> Floats:
        dice, sizes = np.random.default_rng(), np.array(list(map(len, self.spans)))
        picks = (sizes.cumsum() - sizes)[self.codes] + dice.integers(sizes[self.codes])
        low, high = np.array([span for each in self.spans for span in each])[picks].T
        return np.asarray(low + (high - low) * dice.random(len(picks)))


@dataclass(frozen=True)
class Shown:
    covers: list[Cover]
    cells: Floats
    """One table that fits them."""

    def fits(self, cells: Floats, known: list[int]) -> Iterator[NDArray[np.int16]]:
        """For some people at a time and each released row, how many `known` columns fit."""
        step = max(_PAIRS_AT_A_TIME // len(self.cells), 1)
        for some in (cells[at : at + step] for at in range(0, len(cells), step)):
            count = np.zeros((len(some), len(self.cells)), np.int16)
            for place in known:
                count += self.covers[place].fits(some[:, place])
            yield count


def exact_cover(column: Floats) -> Cover:
    values, codes = np.unique(column, return_inverse=True)
    return Cover(codes, [[(value, value)] for value in values.tolist()])


def step_cover(field: Field, steps: Codes) -> Cover:
    if not field.range:
        return Cover(steps, [[(value, value)] for value in _every_category(field)])
    edges = edges_of(field).tolist()
    spans = zip(edges[:-1], [*np.nextafter(edges[1:-1], -np.inf), edges[-1]], strict=True)
    return Cover(steps, [*([span] for span in spans), [(np.nan, np.nan)]])


def read_cover(field: Field, texts: list[str]) -> Cover:
    """From what `anonymize` wrote for a column of numbers, or of categories' places."""

    def spans(text: str) -> list[Span]:
        if text == ANY:
            return [(value, value) for value in _every_category(field)]
        parts = text.split(" or ") if field.range else text.strip("{}").split(", ")
        ends = [[_number(end) for end in part.strip("[]").split(", ")] for part in parts]
        return [(each[0], each[-1]) for each in ends]

    codes, distinct = pd.factorize(pd.Series(texts, dtype=object))
    return Cover(codes, list(map(spans, distinct)))


def _every_category(field: Field) -> list[float]:
    return [*range(len(field.categories)), np.nan]


def _number(text: str) -> float:
    return np.nan if text in ("", EMPTY) else float(text)
