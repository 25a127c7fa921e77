"""The fingerprints of many metrics. A change would cut deployed apps off from their tallies."""

import tempfile
from itertools import product
from pathlib import Path

from hushtally import load_registry

WORDS = 'categories = ["search", "share", "café"]'
MECHANISMS = {
    "rr": WORDS,
    "ue": WORDS,
    "oue": WORDS,
    "pgr": WORDS,
    "rappor": 'candidates = ["search"]',
    "discover": "max_bytes = 32",
    "hybrid": "range = [-1.5, 100]",
    "square_wave": "range = [-1.5, 100]",
    "laplace": "range = [-1.5, 100]",
}
EPSILONS = (0.001, 0.3, 1, 2, 4, 9.5, 50)
# For each ε, the longest list whose default mechanism is rr. With one more value it is oue.
LONGEST_FOR_RR = {0.001: 4, 0.5: 5, 1: 9, 2: 23, 4: 164}
LENGTHS = sorted({1, 3000, *(n + more for n in LONGEST_FOR_RR.values() for more in (0, 1))})


def _metrics():
    """Each metric's keys, as they would stand in an inline table."""
    for (mechanism, keys), epsilon in product(MECHANISMS.items(), EPSILONS):
        yield f'mechanism = "{mechanism}", {keys}, epsilon = {epsilon}'
    for epsilon, longest in LONGEST_FOR_RR.items():
        for length in (longest, longest + 1):
            yield f'categories_file = "{length}.txt", epsilon = {epsilon}'
    for unit, period in product(("event", "device"), ("hour", "day", "week")):
        yield f'{WORDS}, epsilon = 2, unit = "{unit}", period = "{period}"'
    for mechanism, length in product(("rr", "oue", "pgr"), (1, 3000)):
        yield f'mechanism = "{mechanism}", categories_file = "{length}.txt", epsilon = 2'
    yield f"{WORDS}, epsilon = 100"
    yield f'{WORDS}, epsilon = 2, max_reports = 3, description = "Not in the fingerprint"'
    yield r'categories = ["search", "share", "cafe\u0301"], epsilon = 2'  # normalised to café
    yield "range = [0, 2000], epsilon = 2"
    yield "range = [-0.0, 1e-3], epsilon = 2"
    yield 'mechanism = "discover", epsilon = 4'
    yield 'mechanism = "discover", epsilon = 4, max_bytes = 1'
    yield 'mechanism = "discover", epsilon = 4, max_bytes = 64'
    yield 'mechanism = "rappor", f = 0.5, p = 0.5, q = 0.75'
    yield 'mechanism = "rappor", epsilon = 2, lifetime_epsilon = 2'
    yield 'mechanism = "rappor", epsilon = 1, bits = 32, hashes = 3, cohorts = 8'


def observe_fingerprints():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for length in LENGTHS:
            Path(folder, f"{length}.txt").write_text("".join(f"v{n}\n" for n in range(length)))
        registry = Path(folder, "metrics.toml")
        for keys in _metrics():
            registry.write_text(f'app = "notes"\nmetrics.feature = {{ {keys} }}', "utf-8")
            metric = load_registry(registry)["feature"]
            found[keys.replace('"', "'")] = [
                metric.mechanism,
                metric.fingerprint.hex(),
                f"{metric.report_bytes} bytes",
            ]
    return found
