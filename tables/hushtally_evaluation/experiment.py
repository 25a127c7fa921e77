"""Draws the rows for each run, and measures one protection on them.

The attacker gets half the table, to make shadow releases. Each run draws members, and as many
non-members, from the other half. Every protection gets the same draws, so comparisons are paired.
"""

import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hushtally_curator.columns import Floats
from hushtally_evaluation import attacks
from hushtally_evaluation.layout import Layout
from hushtally_evaluation.protections import Release, query_error, release
from hushtally_evaluation.significance import true_positive_rate
from hushtally_federated.models import auc_of, score_of

_PROBES = 500


@dataclass(frozen=True)
class Draw:
    members: Floats
    others: Floats
    shifted: Floats
    """As many rows as `members`, among which the commonest sensitive value is half as common."""
    planted: Floats
    """Canaries that go into the release. `unplanted` has as many that do not."""
    unplanted: Floats


@dataclass(frozen=True)
class Outcome:
    runs: dict[str, list[float]]
    """Each measure's value in each run."""
    guesses: dict[str, list[bool]]
    """For each property attack, whether each of its guesses was right."""
    peak_mib: float
    rows: int


class Experiment:
    def __init__(
        self, layout: Layout, cells: Floats, *, rows: int, runs: int, shadows: int, canaries: int
    ) -> None:
        self._layout, self._rng = layout, np.random.default_rng()
        self._common = np.bincount(layout.bins(cells)[:, layout.sensitive]).argmax()
        theirs, ours = np.array_split(self._rng.permutation(cells), 2)
        self._shadows = [self._draw(theirs, rows, canaries) for _ in range(shadows)]
        self._targets = [self._draw(ours, rows, canaries) for _ in range(runs)]
        self._attribute_attack, self._strangers = attacks.AttributeAttack(layout, theirs), theirs
        odd = layout.canaries(len(theirs), self._rng)
        real, planted = (layout.tables(layout.bins(each)) for each in (theirs, odd))
        self._expected = [
            (a * rows + b * canaries) / len(theirs) for a, b in zip(real, planted, strict=True)
        ]

    def run(self, method: str, parameter: float | None) -> Outcome:
        def made(cells: Floats, draw: Draw) -> Release:
            return release(self._layout, np.vstack([cells, draw.planted]), method, parameter)

        shadows = [made(draw.members, draw) for draw in self._shadows]
        judge = attacks.shadow_attack(
            [(s, draw.members, draw.others) for s, draw in zip(shadows, self._shadows, strict=True)]
        )
        first, *rest = self._shadows[: max(len(shadows) // 2, 2)]
        traced, peak = _traced(lambda: made(first.shifted, first))
        shifted = [traced, *(made(draw.shifted, draw) for draw in rest)]
        property_attacks = {
            "model": attacks.property_attack(shadows, shifted, self._probed),
            "counts": attacks.property_attack(shadows, shifted, self._counted),
        }
        runs, guesses = defaultdict[str, list[float]](list), defaultdict[str, list[bool]](list)
        for draw in self._targets:
            start = time.process_time()
            found = made(draw.members, draw)
            figures = {"seconds": time.process_time() - start} | self._utility(found, draw)
            opposite = made(draw.others, draw)
            figures |= self._membership(found, opposite, draw, judge, shadows)
            figures |= self._attributes(found, opposite, draw.members)
            for measure, value in figures.items():
                runs[measure].append(value)
            other = made(draw.shifted, draw)
            for name, is_shifted in property_attacks.items():
                guesses[f"property_{name}"] += [not is_shifted(found), is_shifted(other)]
        return Outcome(dict(runs), dict(guesses), peak, len(first.members))

    def _probed(self, found: Release) -> Floats:
        return found.chances(self._strangers[:_PROBES]).reshape(-1)

    def _counted(self, found: Release) -> Floats:
        """How many rows have the commonest sensitive value, according to the release's counts."""
        tables = [*found.tables, found.tables[0].T]
        return np.array([tables[self._layout.sensitive][self._common].sum()])

    def _draw(self, cells: Floats, rows: int, canaries: int) -> Draw:
        members, others = np.split(self._rng.permutation(cells)[: 2 * rows], 2)
        common = self._layout.bins(cells)[:, self._layout.sensitive] == self._common
        kept = int(rows * common.mean() / 2)
        parts = [
            self._rng.choice(cells[side], size, replace=size > side.sum())
            for side, size in ((common, kept), (~common, rows - kept))
        ]
        planted = np.split(self._layout.canaries(2 * canaries, self._rng), 2)
        return Draw(members, others, np.vstack(parts), *planted)

    def _utility(self, found: Release, draw: Draw) -> dict[str, float]:
        score = score_of(found.chances(draw.others), draw.others[:, -1].astype(np.intp))
        true = self._layout.tables(self._layout.bins(np.vstack([draw.members, draw.planted])))
        return ({} if found.ncp is None else {"ncp": found.ncp}) | {
            "query_error": query_error(true, found.tables),
            "accuracy": score.accuracy,
            "auc": 0.5 if score.auc is None else score.auc,
        }

    def _membership(
        self,
        found: Release,
        opposite: Release,
        draw: Draw,
        judge: Callable[[Release, Floats], Floats],
        shadows: list[Release],
    ) -> dict[str, float]:
        """Each membership attack's AUC and true positive rate. `opposite` releases non-members."""
        asked = np.vstack([draw.members, draw.others])
        scores = {"loss": attacks.by_loss(found, asked), "shadow": judge(found, asked)}
        scores["calibrated"] = attacks.by_calibration(found, asked, shadows)
        bins = self._layout.bins(asked)
        scores["counts"] = attacks.by_counts(found, bins, self._expected, shadows)
        if found.shown:
            scores["linking"] = attacks.by_linking(found, asked, self._strangers)
        if len(draw.planted):
            scores["canary"] = attacks.by_loss(found, np.vstack([draw.planted, draw.unplanted]))
        # The control judges a random half of the rows on the opposite release, which swaps their
        # membership. If it still beats chance, the attack is detecting something else.
        swapped = self._rng.random(len(asked)) < 0.5
        scores["control"] = np.where(swapped, judge(opposite, asked), scores["shadow"])
        figures: dict[str, float] = {}
        for name, each in scores.items():
            members = np.arange(len(each)) < len(each) // 2
            figures[f"{name}_auc"] = auc_of(each, members)
            figures[f"{name}_tpr"] = true_positive_rate(each, members)
        return figures

    def _attributes(self, found: Release, stranger: Release, members: Floats) -> dict[str, float]:
        """The baseline is the same attack on a release that never saw these rows."""
        ways = {"inversion": self._attribute_attack.by_inversion}
        ways |= {"lookup": self._attribute_attack.by_linking} if found.shown else {}
        return {
            f"{name}_{side}": guess(each, members)
            for name, guess in ways.items()
            for side, each in (("accuracy", found), ("baseline", stranger))
        }


def _traced(make: Callable[[], Release]) -> tuple[Release, float]:
    """Also returns the peak MiB that Python and NumPy allocated. PyTorch's are not traced."""
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, found = tracemalloc.get_traced_memory()[0], make()
        return found, (tracemalloc.get_traced_memory()[1] - before) / 2**20
    finally:
        if not tracing:
            tracemalloc.stop()
