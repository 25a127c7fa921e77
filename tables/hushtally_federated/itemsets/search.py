"""The coordinator's search for frequent itemsets, which sees only noisy answers.

Like Apriori, it screens single items, then pairs of the best items, and so on. Screening is cheap
but biased, so the rest of ε goes on measuring the finalists again, without bias.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hushtally_curator.columns import Floats
from hushtally_federated.itemsets import k_norm
from hushtally_federated.itemsets.responder import CAPS, MAX_UNCAPPED
from hushtally_federated.sites.federation import Federation
from hushtally_federated.sites.site import PARTS

Key = tuple[int, ...]  # An itemset, as the sorted indices of its items.

# The PARTS of ε for screening single items, pairs, and so on. Unused parts go to the finalists.
SCREENS = (1300, 1700, 800, 600, 400, 300, 200, 200)
_MOST_SCREENED = 20_000
_UNCAPPED = 0.9  # The cap is chosen to spare this fraction of the baskets with any candidate.


@dataclass(frozen=True)
class Found:
    supports: dict[Key, float]
    baskets: float
    deviation: float
    """The standard deviation of the noise in each support."""


class Search:
    def __init__(self, federation: Federation, epsilon: float) -> None:
        self._sites, self._epsilon, self._left = federation, epsilon, PARTS

    def run(self, items: int, top: int, longest: int) -> Found:
        guesses: dict[Key, float] = {}
        room = top + max(top * 2 // 5, 4)
        candidates: dict[Key, float] = {(item,): math.inf for item in range(items)}
        for parts in SCREENS[:longest]:
            if len(candidates) > (top // 4 if guesses else room):
                measured = self._screen(list(candidates), parts)
                pairs = zip(candidates.items(), measured, strict=True)
                candidates = {key: min(most, found) for (key, most), found in pairs}
            elif not guesses:  # Every item is a finalist, but choosing pairs needs their ranking.
                candidates = dict(zip(candidates, self._screen(list(candidates), 400), strict=True))
            guesses |= candidates
            leading = {key: guesses[key] for key in ranked(guesses)[:room]}
            if not (candidates := _longer(leading, len(next(iter(candidates))))):
                break
        finalists, parts = ranked(guesses)[:room], self._left
        baskets, *supports = self._ask("whole", finalists, parts).tolist()
        return Found(
            consistent(dict(zip(finalists, supports, strict=True))),
            baskets,
            k_norm.deviation(len(finalists), self._share(parts)) * math.sqrt(len(self._sites)),
        )

    def _screen(self, keys: list[Key], parts: int) -> list[float]:
        """Estimates the supports, capped or whole: whichever is less noisy for these baskets."""
        sizes = self._ask("sizes", keys, parts // 6)[1:]
        noise = math.sqrt(2 * len(self._sites)) / self._share(parts // 6)
        sizes, parts = np.where(sizes > 2 * noise, sizes, 0), parts - parts // 6
        caps = np.minimum(CAPS[1:], len(keys))
        cap = int(caps[sizes.cumsum().searchsorted(_UNCAPPED * sizes.sum())])
        if len(keys) <= MAX_UNCAPPED and k_norm.deviation(len(keys), 1) < math.sqrt(2) * cap:
            return list(self._ask("whole", keys, parts)[1:])
        middles = np.minimum((CAPS[:-1] + 1 + caps) / 2, caps).clip(max=2 * CAPS[-2])
        kept = sizes @ np.minimum(middles, cap) / (sizes @ middles) if sizes.any() else 1
        return list(self._ask("capped", keys, parts, cap=cap) / kept)

    def _ask(self, kind: str, keys: list[Key], parts: int, **more: int) -> Floats:
        self._left -= parts
        question = {"ask": kind, "itemsets": keys, "parts": parts} | more
        return np.asarray(np.sum(self._sites.ask_all(question), axis=0))

    def _share(self, parts: int) -> float:
        return self._epsilon * parts / PARTS


def ranked(supports: dict[Key, float]) -> list[Key]:
    """Highest support first. A subset wins a tie, so an itemset never precedes its subsets."""
    return sorted(supports, key=lambda key: (-supports[key], len(key), key))


def _longer(leading: dict[Key, float], length: int) -> dict[Key, float]:
    """The itemsets one item longer whose subsets are all `leading`, with their highest support."""
    found = {}
    for one, other in combinations(sorted(key for key in leading if len(key) == length), 2):
        if one[:-1] == other[:-1]:
            subsets = list(combinations((*one, other[-1]), length))
            if all(each in leading for each in subsets):
                found[*one, other[-1]] = min(leading[each] for each in subsets)
    return {key: found[key] for key in ranked(found)[:_MOST_SCREENED]}


def consistent(supports: dict[Key, float]) -> dict[Key, float]:
    """The nearest supports that are not negative, and never above a subset's.

    This is isotonic regression over the order of inclusion, by Dykstra's method.
    """
    fitted = dict(supports)
    moved = {
        (subset, key): 0.0
        for key in sorted(supports, key=len)
        for subset in combinations(key, len(key) - 1)
        if subset in supports
    }
    for _ in range(1000):
        largest = 0.0
        for (subset, key), before in moved.items():
            step = max((fitted[key] - fitted[subset]) / 2, -before)
            fitted[key] -= step
            fitted[subset] += step
            moved[subset, key], largest = before + step, max(largest, abs(step))
        if largest < 1e-6:
            break
    for subset, key in moved:
        fitted[key] = min(fitted[key], fitted[subset])
    return {key: max(value, 0.0) for key, value in fitted.items()}
