"""Decodes projective geometry response: a report counts toward every slot whose plane it is on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hushtally_analysis.decoders import categories
from hushtally_analysis.decoders.decoder import Decoded, Decoder, Floats, Oddity
from hushtally_analysis.decoders.planes import plane_of, plane_sums
from hushtally_analysis.decoders.symbols import binomial_tails, outside
from hushtally_core.mechanisms.pgr import Planes, ProjectiveResponse
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_store.counting import Counts, total

_EXACT_WORK = 2_000_000  # points × planes that a simulation lists


def hits_of(randomiser: Planes, counts: Counts) -> Floats:
    """For each point; a row for each group of reports."""
    space = randomiser.geometry
    return np.rint(plane_sums(space, counts.reshape(-1, space.points).astype(float)))


def _decode(pgr: ProjectiveResponse, counts: Counts, _: Sequence[str]) -> Decoded:
    return categories.from_hits(pgr, hits_of(pgr, counts)[0, : len(pgr.categories)], total(counts))


def _support(pgr: ProjectiveResponse, slot: int) -> list[tuple[int, int]]:
    return [(point, 0) for point in plane_of(pgr.geometry, slot).tolist()]


def oddities(randomiser: Planes, counts: Counts) -> list[Oddity]:
    hits, (p, q) = hits_of(randomiser, counts), (rate / SCALE for rate in randomiser.rates)
    sizes = counts.reshape(len(hits), -1).sum(axis=1)
    # Only each group's extremes can be the most surprising.
    few = binomial_tails(hits.min(axis=1), sizes, q, p)[0].min()
    many = binomial_tails(hits.max(axis=1), sizes, q, p)[1].min()
    floor, extra = (each / SCALE / len(hits) for each in (randomiser.q, randomiser.favouring.extra))
    return [
        Oddity(hits.size * few, "a value has fewer counts than noise alone would give it"),
        Oddity(hits.size * many, "a value has more counts than if every event had it"),
        *outside(counts[:, 0].astype(float), floor, floor + extra),
    ]


def draw(
    randomiser: Planes,
    events: NDArray[np.int64],
    generator: np.random.Generator,
    *,
    exact: bool = True,
) -> Counts:
    """The reports at each point, from the events at each.

    With `exact`, as many of the commonest points as can be listed are drawn each alone. The rest
    are drawn together, as if their events were a sample of them.
    """
    space, favouring = randomiser.geometry, randomiser.favouring
    kept = generator.binomial(events, 1 - favouring.even / SCALE)
    counts = generator.multinomial(
        events.sum() - kept.sum(), np.full(space.points, 1 / space.points)
    )
    for point in np.argsort(-kept)[
        : min(exact * _EXACT_WORK // space.points, np.count_nonzero(kept))
    ]:
        even = np.full(space.plane, 1 / space.plane)
        counts[plane_of(space, int(point))] += generator.multinomial(kept[point], even)
        kept[point] = 0
    if kept.any():
        odds = np.maximum(plane_sums(space, kept.astype(float)), 0)
        counts += generator.multinomial(kept.sum(), odds / odds.sum())
    return counts[:, None]


def _simulate(
    pgr: ProjectiveResponse,
    _: Sequence[str],
    events: NDArray[np.int64],
    generator: np.random.Generator,
) -> Counts:
    return draw(pgr, np.pad(events, (0, pgr.geometry.points - len(events))), generator)


PGR = Decoder(_decode, _support, oddities, categories.variances, _simulate)
