"""Randomising and counting, beside the other Python libraries: 100 categories at ε = 2.

Each pair takes turns over several rounds on the same Zipf values, and each side's figure is its
median CPU time. Everything is called once first, so that numba has compiled.

Our side is the code that a Client runs on each event: `kind.encode` when it is recorded, and
`Samplers.reports` when it is saved. The disk and the network are left out, as the peers have none.
"""

import math
import os
import statistics
import time

import numpy as np
import opendp.prelude as dp
from multi_freq_ldpy.pure_frequency_oracles.GRR import GRR_Client
from multi_freq_ldpy.pure_frequency_oracles.UE import UE_Aggregator_MI, UE_Client
from pure_ldp.frequency_oracles.rappor import RAPPORClient, RAPPORServer

from hushtally.device.spending import Samplers
from hushtally_analysis import estimate
from hushtally_analysis.synthetic import numbered, trial_metric, zipf

VALUES = numbered(100)
SLOTS = np.random.default_rng(0).choice(100, 20_000, p=zipf(100)).tolist()
NAMES = [VALUES[slot] for slot in SLOTS]


def row(work, peer, theirs, ours, sizes=(1, 1), rounds=9, unit=(1e6, "µs")):
    times = [[], []]
    for _ in range(rounds + 1):
        for found, run, size in zip(times, (theirs, ours), sizes, strict=True):
            began = time.process_time()
            run()
            found.append((time.process_time() - began) / size * unit[0])
    slow, fast = (statistics.median(each[1:]) for each in times)
    print(
        f"| {work} | {peer} | {slow:,.4g} {unit[1]} | {fast:.3g} {unit[1]} | {slow / fast:.1f}× |"
    )


def as_a_client(mechanism, a_save=4, names=NAMES, idle=False):
    """With `idle`, the client forgets its noise after each save, as it does between bursts."""
    metric, samplers, secret = trial_metric(mechanism, VALUES, 2), Samplers(), os.urandom(32)
    saves = [names[at : at + a_save] for at in range(0, len(names), a_save)]

    def run():
        for save in saves:
            samplers.reports(metric, secret, [metric.kind.encode(name) for name in save])
            if idle:
                samplers.forget()

    return run


def randomising():
    each, multi = (len(SLOTS),) * 2, "multi-freq-ldpy"

    def oue():
        return [UE_Client(slot, 100, 2.0, True) for slot in SLOTS]

    def ue():
        return [UE_Client(slot, 100, 2.0, False) for slot in SLOTS]

    def rr():
        return [GRR_Client(slot, 100, 2.0) for slot in SLOTS]

    for work, theirs, ours in (
        ("`oue`", oue, as_a_client("oue")),
        ("`oue`, 100 events a save", oue, as_a_client("oue", 100)),
        ("`oue`, one event a save", oue, as_a_client("oue", 1)),
        ("`oue`, one event after an idle spell", oue, as_a_client("oue", 1, idle=True)),
        ("`ue`", ue, as_a_client("ue")),
        ("`rr`", rr, as_a_client("rr")),
    ):
        row(work, multi, theirs, ours, each)

    f = 2 / (math.exp(0.5) + 1)
    client = RAPPORClient(f, 128, RAPPORServer(f, 128, 2, 100, 64).get_hash_funcs(), 64)
    for work, ours in (
        ("`rappor`", as_a_client("rappor")),
        ("`rappor`, every value new", as_a_client("rappor", names=numbered(len(NAMES)))),
    ):
        row(work, "pure-ldp", lambda: [client.privatise(slot + 1) for slot in SLOTS], ours, each)

    dp.enable_features("contrib")
    space = dp.bitvector_domain(max_weight=1), dp.discrete_distance()
    secure = dp.m.make_randomized_response_bitvec(*space, f=2 / (math.e + 1))
    vectors = np.packbits(np.eye(100, dtype=bool)[SLOTS[:500]], axis=1)
    row(
        "`ue`",
        "OpenDP",
        lambda: list(map(secure, vectors)),
        as_a_client("ue"),
        (500, len(SLOTS)),
    )


def counting(total=4_000_000):
    metric, copies = trial_metric("oue", VALUES, 2), total // len(SLOTS)
    ours = b"".join(map(metric.perturb, NAMES)) * copies
    # The same arrays over and over, which spares the peer 3 GB of memory and its cache misses.
    theirs = [UE_Client(slot, 100, 2.0, True) for slot in SLOTS] * copies
    row(
        "Count and estimate 4 million `oue` reports",
        "multi-freq-ldpy",
        lambda: UE_Aggregator_MI(theirs, 2.0),
        lambda: estimate(metric, ours),
        rounds=5,
        unit=(1e3, "ms"),
    )


if __name__ == "__main__":
    print("| Work | Peer | Theirs | Ours | Faster by |")
    randomising()
    counting()
