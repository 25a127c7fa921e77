"""Numbers, by favouring a window of symbols that slides with the value.

Step i favours the `window` symbols from i up. Every window is of one size, so the argument in
`favouring` gives ε. The two mechanisms differ in the window's width.
"""

from dataclasses import dataclass
from functools import cached_property

from hushtally_core.layout import Layout
from hushtally_core.mechanisms import noise
from hushtally_core.mechanisms.favouring import Favouring
from hushtally_core.mechanisms.numbers import NumberRandomiser, step_of
from hushtally_core.mechanisms.thresholds import ONE, SCALE, exp_below

STEPS = 101  # a prime, so that no window shares a factor with the number of symbols


def _sliding(epsilon: float, width: int, whole: int) -> Favouring:
    """With a window of about `width` / `whole` of the range."""
    window = min(max((2 * STEPS * width + whole) // (2 * whole), 1), STEPS - 1)
    return Favouring.at(epsilon, STEPS + window, window)


def _slide(favouring: Favouring, position: int, u: int) -> int:
    if u < favouring.even:
        return u // favouring.q
    step = step_of(position, favouring.symbols - favouring.favoured)
    return step + (u - favouring.even) // favouring.extra


@dataclass(frozen=True)
class SquareWave(NumberRandomiser):
    """Li, Wang, Lopuhaä-Zwakenberg, Li and Škorić (2020): a window that suits distributions."""

    name = "square_wave"

    window: int
    q: int

    @staticmethod
    def fit(epsilon: float) -> tuple[int, ...]:
        e, x = exp_below(epsilon), int(epsilon * SCALE) * (ONE // SCALE)
        found = _sliding(epsilon, x * e - (e - ONE) * ONE, e * (e - ONE - x))
        return found.favoured, found.q

    @cached_property
    def wide(self) -> Favouring:
        return Favouring(STEPS + self.window, self.window, self.q)

    @cached_property
    def layout(self) -> Layout:
        return Layout(symbols=self.wide.symbols)

    @cached_property
    def epsilon(self) -> float:
        return self.wide.epsilon

    def symbol(self, cleaned: int, u: int) -> int:
        return _slide(self.wide, cleaned, u)


@dataclass(frozen=True)
class Hybrid(NumberRandomiser):
    """Wang and others (2019): the piecewise mechanism or Duchi's, chosen by a coin.

    The piecewise mechanism is a sliding window, here e ** (-ε / 3) of the range wide, as Zhao and
    others (2020) advise. Duchi's is a window of one symbol in two. The first is noisiest at the
    range's ends and the second in its middle, and the coin's odds make the variance the same for
    all values. The coin ignores the value, so ε is the larger of the two.
    """

    name = "hybrid"

    window: int
    q: int
    flip: int

    @staticmethod
    def fit(epsilon: float) -> tuple[int, ...]:
        found = _sliding(epsilon, ONE, exp_below(epsilon, parts=3))
        return found.favoured, found.q, Favouring.at(epsilon, 2, 1).q

    @cached_property
    def wide(self) -> Favouring:
        return Favouring(STEPS + self.window, self.window, self.q)

    @cached_property
    def narrow(self) -> Favouring:
        return Favouring(2, 1, self.flip)

    @cached_property
    def layout(self) -> Layout:
        return Layout(symbols=self.wide.symbols + 2)

    @cached_property
    def epsilon(self) -> float:
        return max(self.wide.epsilon, self.narrow.epsilon)

    def symbol(self, cleaned: int, u: int) -> int:
        if noise.below(SCALE) < self.wide.even:
            return self.wide.symbols + _slide(self.narrow, cleaned, u)
        return _slide(self.wide, cleaned, u)
