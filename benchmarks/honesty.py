"""Whether intervals, plans, discoveries and alarms are right as often as they claim.

Intervals and plans are checked on reports from the SDK's own code. The rest need many more runs or
reports, and use counts drawn from their exact law.
"""

import os
import time

import numpy as np

from hushtally_analysis import estimate, plan
from hushtally_analysis.estimation import from_counts
from hushtally_analysis.reliability import dishonest
from hushtally_analysis.synthetic import numbered, trial_metric, zipf
from tests.rigs.registries import LISTS, reports_of
from tests.rigs.tallies import drawn, spread

generator = np.random.default_rng()
VALUES = numbered(100)


def measured(metric, events, repeats, runs):
    """How often intervals cover, and the error of raw, when each event is one device's repeats."""
    size, covered, errors = sum(events.values()), [], []
    devices = [value for value, count in events.items() for _ in range(count)]
    for _ in range(runs):
        secrets = [os.urandom(32) for _ in devices]
        reports = reports_of(metric, devices * repeats, secrets * repeats)
        for each in estimate(metric, reports).estimates:
            true = events.get(each.value, 0) / size
            covered.append(each.low <= true <= each.high)
            errors.append(abs(each.raw - true))
    return np.mean(covered), np.mean(errors)


def intervals_and_plans():
    print("| Values, reports, ε | Coverage, and plan's error against the measured:", *LISTS)
    for count, reports, epsilon, runs in (
        (100, 20_000, 2, 60),
        (5, 2000, 1, 600),
        (30, 5000, 5, 150),
    ):
        cells, events = [], spread(numbered(count), zipf(count), reports)
        for option in plan(count, epsilon=epsilon, reports=reports).mechanisms:
            metric = trial_metric(option.mechanism, numbered(count), epsilon)
            covered, error = measured(metric, events, 1, runs)
            cells.append(f"{covered:.1%}, {option.mae / error:.2f}×")
        print(f"| {count}, {reports:,}, {epsilon} |", " | ".join(cells), "|", flush=True)
    for devices, repeats in ((4000, 5), (1000, 20), (100, 200)):
        metric, events = trial_metric("rappor", VALUES, 2), spread(VALUES, zipf(100), devices)
        covered, _ = measured(metric, events, repeats, 60)
        print(f"RAPPOR, {devices:,} devices × {repeats} repeats: {covered:.1%}", flush=True)


def discoveries(runs=20):
    """200 of 10,000 candidates occur, and a fifth of events are 500 strings that are not listed."""
    candidates = numbered(10_000)
    metric, rows = trial_metric("rappor", candidates, 2), []
    for run in range(runs):  # with other strings each time, so that other bits collide
        events = spread(generator.permutation(candidates)[:200].tolist(), zipf(200), 3_200_000)
        events |= spread([f"unlisted-{run}-{n}" for n in range(500)], zipf(500), 800_000)
        counts, began = drawn(metric, events, generator), time.process_time()
        result = from_counts([(metric, counts)])
        found = [each.value in events for each in result.estimates if each.detected]
        covered = np.mean(
            [e.low <= events.get(e.value, 0) / 4e6 <= e.high for e in result.estimates]
        )
        holds = result.unexplained_low <= 0.2 <= result.unexplained_high
        seconds = time.process_time() - began
        rows.append([sum(found), 1 - np.mean(found), covered, result.unexplained, holds, seconds])
    print(
        "10,000 candidates: {:.0f} found, {:.1%} of discoveries false, coverage {:.1%},"
        " unexplained {:.1%} (interval holds {:.0%}), {:.1f} s".format(*np.mean(rows, axis=0))
    )


def alarms(runs=5000):
    for mechanism in LISTS:
        metric, events = trial_metric(mechanism, VALUES, 2), spread(VALUES, zipf(100), 100_000)
        tries = runs // 10 if mechanism == "rappor" else runs
        fired = sum(
            bool(dishonest([(metric, drawn(metric, events, generator))])) for _ in range(tries)
        )
        print(f"Honest {mechanism}: {fired} alarms in {tries:,} runs")
    for count, reports in ((100, 1000), (100, 100_000), (10, 10_000), (10, 100_000), (4, 100_000)):
        metric, fired = trial_metric("oue", numbered(count), 2), 0
        events = spread(numbered(count), zipf(count), reports * 19 // 20)
        for _ in range(1000):
            counts = drawn(metric, events, generator)
            counts[0, [0, count]] += reports // 20
            fired += bool(dishonest([(metric, counts)]))
        print(f"5% one-bit fakes, {count} values, {reports:,} reports: fires in {fired / 1000:.1%}")


if __name__ == "__main__":
    alarms()
    discoveries()
    intervals_and_plans()
