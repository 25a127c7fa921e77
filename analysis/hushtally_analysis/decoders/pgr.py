"""Decodes projective geometry response: a report counts toward every slot whose plane it is on."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from hushtally_analysis.decoders import planes
from hushtally_analysis.decoders.decoder import Floats, Oddity
from hushtally_analysis.decoders.plane_sums import plane_of
from hushtally_analysis.decoders.slots import SlotDecoder
from hushtally_core.mechanisms.pgr import ProjectiveResponse
from hushtally_store.counting import Counts


class ProjectiveDecoder(SlotDecoder):
    @property
    def pgr(self) -> ProjectiveResponse:
        return cast(ProjectiveResponse, self.kind.randomiser)

    def hits(self, counts: Counts) -> Floats:
        return planes.hits_of(self.pgr, counts)[0, : self.pgr.slots]

    def support(self, encoded: int) -> list[tuple[int, int]]:
        return [(point, 0) for point in plane_of(self.pgr.geometry, encoded).tolist()]

    def oddities(self, counts: Counts) -> list[Oddity]:
        return planes.oddities(self.pgr, counts)

    def simulate(self, values: Sequence[str], events: Counts, rng: np.random.Generator) -> Counts:
        at_points = np.pad(events, (0, self.pgr.geometry.points - len(events)))
        return planes.draw(self.pgr, at_points, rng)


DECODER = ProjectiveDecoder
