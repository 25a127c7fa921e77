"""The rule by which a mechanism is recommended, before any report exists."""

import math
from collections.abc import Mapping

from hushtally_core.kinds import MECHANISMS
from hushtally_core.mechanisms.randomiser import SlotRandomiser

ZIPF_EXPONENT = 1.1  # with no data to go on, shares are taken to follow Zipf's law
MAX_PLANNED_REPORTS = 10**12
MEAN_ERROR = math.sqrt(2 / math.pi)  # the mean size of a normal error, in standard deviations

_AS_GOOD = 1.01  # a cost this near the least is as good, and then fewer bytes decide
_MOST_BYTES = 1024  # in a report, unless every mechanism needs more


def recommend(options: Mapping[str, tuple[int, float]]) -> str:
    """Chooses among mechanisms, given each one's bytes in a report and its cost, such as error."""
    small = {name: each for name, each in options.items() if each[0] <= _MOST_BYTES} or options
    least = min(cost for _, cost in small.values())
    good = [name for name, (_, cost) in small.items() if cost <= _AS_GOOD * least]
    return min(good, key=options.__getitem__)


def best_for_list(categories: int, epsilon: float, reports: int) -> tuple[str, float]:
    """The recommended mechanism for a list, and the mean absolute error of its shares."""
    weights = [rank**-ZIPF_EXPONENT for rank in range(1, categories + 1)] + [0]  # 0 for __other__
    whole, options = sum(weights), {}
    for name, mechanism in MECHANISMS.items():
        if issubclass(mechanism, SlotRandomiser):
            randomiser = mechanism.over(len(weights), epsilon)
            errors = sum(math.sqrt(randomiser.variance(each / whole, reports)) for each in weights)
            options[name] = randomiser.layout.width, MEAN_ERROR * errors / len(weights)
    best = recommend(options)
    return best, options[best][1]
