"""Decodes `square_wave`, which has one sliding window, and `hybrid`, which has two."""

import numpy as np

from hushtally_analysis.decoders.decoder import Floats
from hushtally_analysis.decoders.numbers import NumberDecoder
from hushtally_core.mechanisms.sliding_window import STEPS, Hybrid, SquareWave
from hushtally_core.mechanisms.staircase import Staircase
from hushtally_core.mechanisms.thresholds import SCALE


class WindowDecoder(NumberDecoder):
    def grids(self) -> list[Floats]:
        randomiser = self.kind.randomiser
        if isinstance(randomiser, Hybrid):
            coin = randomiser.wide.even / SCALE
            return [(1 - coin) * _grid(randomiser.wide), coin * _grid(randomiser.narrow)]
        assert isinstance(randomiser, SquareWave)
        return [_grid(randomiser.wide)]

    def noise(self) -> tuple[float, float]:
        (middle, end), (near, far) = self.variances_between_steps(STEPS)
        return float(middle), float((end - middle) / (far - near))

    def largest_jump(self) -> float:
        """At a large ε, a window's error is a few long jumps."""
        return max(self.kind.randomiser.symbol_values) - 0.5


def _grid(staircase: Staircase) -> Floats:
    steps = np.arange(staircase.symbols - staircase.favoured + 1)
    past = np.arange(staircase.symbols) - steps[:, None]
    inside = (past >= 0) & (past < staircase.favoured)
    return staircase.q / SCALE + inside * (staircase.extra / SCALE)


DECODER = WindowDecoder
