"""The demo's expected top-10 recall at a million users.

One wrong rank in ten runs moves their mean by 0.01, so whole runs are too few to show it. This
draws each tally straight from its distribution, and passes it to the real estimator.
"""

import numpy as np

from hushtally.mechanisms.thresholds import SCALE
from hushtally_analysis.decoders import DECODERS
from hushtally_analysis.estimation import from_counts
from hushtally_collector import counting
from hushtally_loadtest.population import VALUES, ZIPF_EXPONENT
from tests.rigs.registries import metric_of

RUNS, EVENTS = 2000, 4_000_000


def simulate(metric, dice):
    randomiser, layout = metric._randomiser, metric._randomiser.layout
    support = np.zeros((len(VALUES), layout.symbols, 1 + layout.bits))
    for index, value in enumerate(VALUES):
        for cell in DECODERS[metric.mechanism].support(randomiser, randomiser.clean(value)):
            support[index][cell] = 1
    whole = SCALE**2 if metric.lifetime_epsilon else SCALE
    high, low = (rate / whole for rate in randomiser.rates)
    weights = np.arange(1, len(VALUES) + 1) ** -ZIPF_EXPONENT
    even = np.full(layout.symbols, 1 / layout.symbols)
    for _ in range(RUNS):
        true, counts = dice.multinomial(EVENTS, weights / weights.sum()), counting.zeros(layout)
        if layout.bits:
            by_symbol = dice.multinomial(true, even)
            raised = np.einsum("vs,vsb->sb", by_symbol, support)[:, 1:].astype(np.int64)
            counts[:, 0] = by_symbol.sum(axis=0)
            counts[:, 1:] = dice.binomial(raised, high) + dice.binomial(counts[:, :1] - raised, low)
        else:
            kept = dice.binomial(true, high - low)
            counts[:, 0] = np.append(kept, 0) + dice.multinomial(EVENTS - kept.sum(), even)
        yield from_counts([(metric, counts)], None, dict(zip(VALUES, true, strict=True)), 10)


if __name__ == "__main__":
    for mechanism in DECODERS:
        results = list(simulate(metric_of(mechanism, VALUES), np.random.default_rng(0)))
        mae, recall = np.mean([(each.mae, each.top_k_recall) for each in results], axis=0)
        print(f"{mechanism}: MAE {mae:.5f}, top-10 recall {recall:.4f}, over {RUNS:,} tallies")
