"""Projective geometry response (Feldman, Nelson, Nguyen and Talwar, 2022).

Each slot is a point of a projective space, and a report is one point. The true slot favours the
points of its plane. All planes are of one size, so the argument in `favouring` gives ε.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from hushtally_core.layout import Layout
from hushtally_core.mechanisms.favouring import Favouring
from hushtally_core.mechanisms.geometry import Geometry, best_geometry
from hushtally_core.mechanisms.randomiser import CategoryRandomiser, OneSymbol

MAX_POINTS = 2**20  # the size of one tally


@dataclass(frozen=True)
class Planes(OneSymbol):
    """What `pgr` and `discover` share: reporting a point."""

    prime: int
    dimension: int
    q: int

    @staticmethod
    def fit(epsilon: float, least: int, most: int) -> tuple[int, int, int]:
        space = best_geometry(epsilon, least, most)
        return space.prime, space.dimension, Favouring.at(epsilon, space.points, space.plane).q

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.prime, self.dimension)

    @cached_property
    def favouring(self) -> Favouring:
        return Favouring(self.geometry.points, self.geometry.plane, self.q)

    @cached_property
    def epsilon(self) -> float:
        return self.favouring.epsilon

    @property
    def rates(self) -> tuple[int, int]:
        """Thresholds for a report being on the true point's plane, and on any other's."""
        space, extra = self.geometry, self.favouring.extra
        return space.plane * (self.q + extra), space.plane * self.q + space.overlap * extra

    def respond(self, point: int, u: int) -> int:
        favouring = self.favouring
        if u < favouring.even:
            return u // self.q
        return self.geometry.on_plane(point, (u - favouring.even) // favouring.extra)


@dataclass(frozen=True)
class ProjectiveResponse(Planes, CategoryRandomiser):
    name = "pgr"

    @classmethod
    def over(cls, categories: tuple[str, ...], epsilon: float) -> Self:
        return cls(categories, *cls.fit(epsilon, len(categories), MAX_POINTS))

    @cached_property
    def layout(self) -> Layout:
        return Layout(symbols=self.geometry.points)

    def symbol(self, cleaned: int, u: int) -> int:
        return self.respond(cleaned, u)
