"""Estimates the shares of given strings from `discover`'s reports. `discovery` finds the strings.

Every group past a string's last byte was asked about the whole of it, and played no part in finding
it. Each gives an estimate at the string's point. Other strings land on that point by chance, in a
different way in each group. So a point's error is like the spread of all that group's points.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from hushtally_analysis.decoders import pgr
from hushtally_analysis.decoders.decoder import Decoded, Decoder, Floats
from hushtally_analysis.decoders.planes import Indices, plane_of
from hushtally_core.mechanisms.discover import END, Discover
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_store.counting import Counts

_CLIPPED_AT = 4  # standard errors from a string's median, past which a group hit a common string
_TYPICAL_BYTES = 8  # of a string, for a plan


def hashes(discover: Discover, prefixes: Sequence[bytes]) -> Indices:
    """A row for each prefix: in each group, the point that its next byte is added to."""
    size = 4 * discover.groups
    joined = b"".join([hashlib.shake_128(prefix).digest(size) for prefix in prefixes])
    return np.frombuffer(joined, "<u4").reshape(len(prefixes), discover.groups).astype(np.intp)


def whole(discover: Discover, strings: Sequence[bytes]) -> tuple[Indices, NDArray[np.bool_]]:
    """Each string's point in each group, and whether that group was asked about all of it."""
    lengths = np.array([len(string) for string in strings], np.intp)
    points = (hashes(discover, strings) + END[0]) % discover.geometry.points
    return points, np.arange(discover.groups) >= lengths[:, None]


def _decode(discover: Discover, counts: Counts, candidates: Sequence[str]) -> Decoded:
    (p, q), hits = (rate / SCALE for rate in discover.rates), pgr.hits_of(discover, counts)
    sizes = counts.reshape(len(hits), -1).sum(axis=1).astype(float)
    each = 1 / (np.maximum(sizes, 1) * (p - q))  # what one report adds to its group's estimate
    # What stands out is a common string. The rest sets the level and the spread of a chance point.
    middle = np.median(hits, axis=1, keepdims=True)
    noise = sizes * q * (1 - q)
    robust = np.maximum(np.median(np.abs(hits - middle), axis=1) / ndtri(0.75), np.sqrt(noise))
    reach = _CLIPPED_AT * (robust[:, None] + 1)
    tame = np.clip(hits, middle - reach, middle + reach)
    level, spread = tame.mean(axis=1), np.maximum(tame.var(axis=1), noise) * each**2

    points, asked = whole(discover, [discover.clean(value) for value in candidates])
    fits = np.array([discover.as_seen(value) == value for value in candidates], bool)
    found = (hits[np.arange(len(hits)), points] - level) * each
    weights = asked * sizes * fits[:, None]
    used = weights.sum(axis=1)
    weights /= np.maximum(used, 1)[:, None]
    slope = (p * (1 - p) - q * (1 - q)) / (p - q) ** 2
    centre = np.array([np.median(row[mine]) for row, mine in zip(found, asked, strict=True)])
    own = np.clip(centre, 0, 1)[:, None] * (abs(slope) + 1) / np.maximum(sizes, 1)
    reach = _CLIPPED_AT * (np.sqrt(spread + own) + each)
    raw = (weights * np.clip(found, centre[:, None] - reach, centre[:, None] + reach)).sum(axis=1)
    # The reports that were asked are only a sample of all of them.
    sampling = (1 - np.clip(raw, 0, 1)) * (1 - used / sizes.sum())
    variance = np.where(used > 0, weights**2 @ spread, np.inf)
    slopes = (slope + sampling) / np.maximum(used, 1)
    return Decoded(
        candidates,
        raw,
        variance,
        slopes,
        complete=False,
        step=1 / (p - q) / used.min(initial=sizes.sum(), where=used > 0),
        sum_variance=float(np.sum(variance + slopes * np.clip(raw, 0, 1))),
        selected=True,
        warnings=tuple(
            f"Devices report {value!r:.60} as __other__, since it is empty or over"
            f" {discover.max_bytes} bytes. Remove it from the candidates."
            for value in np.array(candidates, object)[~fits][:5]
        ),
    )


def _support(discover: Discover, cleaned: bytes) -> list[tuple[int, int]]:
    space = discover.geometry
    return [
        (group * space.points + point, 0)
        for group in range(discover.groups)
        for point in plane_of(space, discover.point(cleaned, group)).tolist()
    ]


def variances(discover: Discover, shares: Floats, reports: float) -> Floats:
    p, q = (rate / SCALE for rate in discover.rates)
    asked = discover.groups - min(_TYPICAL_BYTES, discover.max_bytes)
    noise = (shares * p * (1 - p) + (1 - shares) * q * (1 - q)) / (p - q) ** 2
    sampling = shares * (1 - shares) * (1 - asked / discover.groups)
    return (noise + sampling) / (reports * asked / discover.groups)


def _simulate(
    discover: Discover,
    values: Sequence[str],
    events: NDArray[np.int64],
    generator: np.random.Generator,
) -> Counts:
    strings, groups = [discover.clean(value) for value in values], discover.groups
    points, held = whole(discover, strings)[0], generator.multinomial(events, [1 / groups] * groups)
    parts = []
    for group in range(groups):
        longer = [at for at, string in enumerate(strings) if len(string) > group]
        points[longer, group] = [discover.point(strings[at], group) for at in longer]
        there = np.bincount(points[:, group], held[:, group], discover.geometry.points)
        parts.append(pgr.draw(discover, there.astype(np.int64), generator, exact=False))
    return np.concatenate(parts)


DISCOVER = Decoder(_decode, _support, pgr.oddities, variances, _simulate)
