"""Sums over every plane of a projective space, in about the time of one Fourier transform of it.

The points whose 1 is at place m are every vector x of m free digits. A point with the digits w
below that place, and a at it, has on its plane those with w·x = -a. By the projection-slice
theorem, the sums for one w and every a are the inverse transform along the line through w.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hushtally_analysis.decoders.decoder import Floats
from hushtally_core.mechanisms.geometry import Geometry

Indices = NDArray[np.intp]


def plane_sums(space: Geometry, weights: Floats) -> Floats:
    """For each point, the sum of `weights` on its plane. The last axis is the points."""
    prime, rows = space.prime, weights.reshape(-1, space.points)
    sums = np.zeros(rows.shape)
    for place, (lines, picks) in enumerate(_routes(space)):
        block = rows[:, space.points_in(place) : space.points_in(place + 1)]
        cube = block.reshape(len(rows), *[prime] * place).astype(complex)
        spectrum = fft.fftn(cube, axes=range(1, 1 + place)).reshape(len(rows), -1)
        sums += fft.ifft(spectrum[:, lines]).real.reshape(len(rows), -1)[:, picks]
    return sums.reshape(weights.shape)


def plane_of(space: Geometry, point: int) -> Indices:
    codes, product = _codes(space.prime, space.dimension), np.zeros(space.points, np.intp)
    for place, digit in enumerate(space.digits(point)):
        product += codes // space.prime**place % space.prime * digit
    return np.flatnonzero(product % space.prime == 0)


@lru_cache(maxsize=8)
def _codes(prime: int, dimension: int) -> Indices:
    """Each point's vector, as a number in base `prime`."""
    blocks = (prime**place + np.arange(prime**place) for place in range(dimension))
    return np.concatenate([np.zeros(0, np.intp), *blocks])


@lru_cache(maxsize=2)
def _routes(space: Geometry) -> list[tuple[Indices, NDArray[np.int32]]]:
    """For each place: the lines through 0, and where in their transforms each point's sum is."""
    prime, codes, routes = space.prime, _codes(space.prime, space.dimension), []
    multiples = np.arange(prime)
    inverses = np.array([1, *(pow(n, -1, prime) for n in range(1, prime))])
    for place in range(space.dimension):
        directions = np.r_[_codes(prime, place), 0][:, None]  # the last stands for w = 0
        lines = np.zeros((len(directions), prime), np.intp)
        for power in prime ** np.arange(place):
            lines += directions // power * multiples % prime * power
        where = np.empty(prime**place, np.intp)
        where[lines] = np.arange(lines.size).reshape(lines.shape)
        where[0] = lines.size - prime
        line, multiple = np.divmod(where[codes % prime**place], prime)
        offset = -(codes // prime**place) * inverses[multiple] % prime
        routes.append((lines, (line * prime + offset).astype(np.int32)))
    return routes
