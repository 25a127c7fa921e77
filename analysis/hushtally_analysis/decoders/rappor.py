"""Decodes RAPPOR against candidates.

In each cohort, a bit's debiased rate is the summed share of the values that set it. Reports are
not independent, since a device's repeats share their permanent noise, but cohorts are.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr

from hushtally_analysis.decoders import regression
from hushtally_analysis.decoders.decoder import Decoded, Decoder, Floats, Oddity
from hushtally_core.errors import InputError
from hushtally_core.kinds.strings import CandidateStrings
from hushtally_core.mechanisms.rappor import Rappor
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_store.counting import Counts, zeros

MAX_POSITIONS = 20_000_000  # candidates × cohorts × hashes


class RapporDecoder(Decoder[CandidateStrings]):
    def decode(self, counts: Counts, candidates: Sequence[str]) -> Decoded:
        if not candidates:
            raise InputError(
                "RAPPOR is decoded against candidate strings, and there are none. Give --candidates"
                " FILE, or add candidates_file to the registry."
            )
        cohorts = tuple(np.flatnonzero(counts[:, 0]).tolist())
        design = _design(self.kind, tuple(candidates), cohorts)
        return from_design(self.kind.randomiser, counts, candidates, design)

    def support(self, encoded: bytes) -> list[tuple[int, int]]:
        rappor = self.kind.randomiser
        cohorts = range(rappor.cohorts)
        return [(cohort, 1 + bit) for cohort in cohorts for bit in rappor.bloom(encoded, cohort)]

    def oddities(self, counts: Counts) -> list[Oddity]:
        """Tests the number of set bits, since every string sets from 1 to `hashes` bits.

        Repeats make the variance unknown, so each cohort's excess stands in for its own error.
        """
        rappor = self.kind.randomiser
        sizes, rates = _debiased(rappor, counts)
        set_bits = rates.sum(axis=1)
        least_variance = sizes.sum() * rappor.bits * _noise(rappor) + 1
        found = []
        for excess, side in ((1 - set_bits, "fewer"), (set_bits - rappor.hashes, "more")):
            error = np.sqrt(max(((sizes * excess) ** 2).sum(), least_variance))
            problem = f"reports have {side} bits set than any string would give"
            found.append(Oddity(float(ndtr(-(sizes @ excess) / error)), problem))
        return found

    def variances(self, shares: Floats, reports: float) -> Floats:
        """This assumes that each device sends one report."""
        rappor = self.kind.randomiser
        rows, density = rappor.bits * rappor.cohorts, rappor.hashes / rappor.bits
        # Cohorts differ by chance in what their devices hold, which scatters like more noise.
        variance = (_noise(rappor) + density) / (reports * rappor.hashes * (1 - density))
        if len(shares) <= regression.MOST_FITTED:
            return np.full(len(shares), variance / (1 - len(shares) / rows))
        order, fitted = np.argsort(-shares), min(regression.MOST_FITTED, rows // 4)
        while True:  # what is left out adds scatter, which may hide more
            rest = shares[order[fitted:]]
            scattered = (variance + len(rest) * float(rest.var()) / rows) / (1 - fitted / rows)
            standing = int(
                (shares - rest.mean() >= regression.STANDS_OUT * np.sqrt(scattered)).sum()
            )
            if standing >= fitted:
                break
            fitted = standing
        variances = np.full(len(shares), scattered)
        # Those left out are all short by their mean. This variance gives about that mean error.
        variances[order[fitted:]] += np.pi / 2 * rest.mean() ** 2
        return variances

    def simulate(self, values: Sequence[str], events: Counts, rng: np.random.Generator) -> Counts:
        rappor = self.kind.randomiser
        design = _design(self.kind, tuple(values), tuple(range(rappor.cohorts)))
        held = rng.multinomial(events, np.full(rappor.cohorts, 1 / rappor.cohorts)).T
        counts, (high, low) = zeros(rappor.layout), _rates(rappor)
        for cohort, mine in enumerate(held):
            true = (design[cohort * rappor.bits : (cohort + 1) * rappor.bits] @ mine).astype(
                np.int64
            )
            sent = rng.binomial(true, high) + rng.binomial(mine.sum() - true, low)
            counts[cohort] = np.r_[mine.sum(), sent]
        return counts

    def permanence_limits(self) -> tuple[float, float]:
        rappor = self.kind.randomiser
        flip, p, q = (threshold / SCALE for threshold in (rappor.flip, rappor.p, rappor.q))
        # The share of permanent bits that are 1 depends on whether the value's hashes coincide.
        ones = (flip + (1 - 2 * flip) * used / rappor.bits for used in (1, rappor.hashes))
        most = max(2 * one * q * (1 - q) + 2 * (1 - one) * p * (1 - p) for one in ones)
        return most, min(2 * rate * (1 - rate) for rate in _rates(rappor))


def from_design(
    rappor: Rappor, counts: Counts, candidates: Sequence[str], design: sparse.csr_matrix
) -> Decoded:
    """`design` has rows only for the cohorts that have reports."""
    sizes, observed = _debiased(rappor, counts)
    fit = regression.regress(design, observed, sizes, _noise(rappor))
    warnings = []
    if tangled := int(np.isinf(fit.variances).sum()):
        warnings.append(
            f"{tangled:,} candidates cannot be told apart with these reports, so their shares"
            " are guesses. Use fewer candidates, or more bits or cohorts."
        )
    if rappor.cohorts < regression.LEAST_COHORTS or rappor.bits < regression.LEAST_BITS:
        warnings.append(
            f"With under {regression.LEAST_COHORTS} cohorts or {regression.LEAST_BITS} bits, a"
            " common string that is not a candidate, or fake reports, can go unnoticed and be"
            " credited to other values. Use more cohorts and bits."
        )
    if fit.missing:
        rest = max(1 - float(fit.shares.sum()), fit.missing / 2)
        warnings.append(
            f"A string with roughly {100 * min(fit.missing, 0.99, rest):.2g}% of events is not"
            " among the candidates. Add those that it could be."
        )
    return Decoded(
        candidates,
        raw=fit.shares,
        variance=fit.variances,
        slope=np.zeros(len(candidates)),
        complete=False,
        step=fit.step,
        hidden=fit.shortfalls,
        sum_variance=fit.sum_variance,
        shared_noise=rappor.permanent_noise,
        warnings=tuple(warnings),
    )


def _rates(rappor: Rappor) -> tuple[float, float]:
    high, low = rappor.rates
    return high / SCALE**2, low / SCALE**2


def _noise(rappor: Rappor) -> float:
    """The variance of one report's debiased bit."""
    high, low = _rates(rappor)
    return max(high * (1 - high), low * (1 - low)) / (high - low) ** 2 + 1e-12


def _debiased(rappor: Rappor, counts: Counts) -> tuple[Floats, Floats]:
    """For each cohort that has reports: how many, and the rates of its true bits."""
    cohorts, (high, low) = np.flatnonzero(counts[:, 0]), _rates(rappor)
    sizes = counts[cohorts, 0].astype(float)
    rates = (counts[cohorts, 1:] / sizes[:, None] - low) / (high - low)
    return sizes, rates


@lru_cache(maxsize=4)
def _design(
    kind: CandidateStrings, candidates: tuple[str, ...], cohorts: tuple[int, ...]
) -> sparse.csr_matrix:
    """A row for each cohort and bit, and a column for each candidate."""
    rappor = kind.randomiser
    if len(candidates) > (most := MAX_POSITIONS // (len(cohorts) * rappor.hashes)):
        raise InputError(
            f"With {len(cohorts):,} cohorts, the limit is {most:,} candidates, not"
            f" {len(candidates):,}. Give fewer with --candidates."
        )
    starts = [(place * rappor.bits, cohort) for place, cohort in enumerate(cohorts)]
    columns = [
        np.array([start + bit for start, cohort in starts for bit in rappor.bloom(value, cohort)])
        for value in map(kind.encode, candidates)
    ]
    return design_of(columns, len(cohorts) * rappor.bits)


def design_of(columns: Sequence[NDArray[np.int64]], height: int) -> sparse.csr_matrix:
    """The design matrix, from the rows that each candidate sets."""
    rows, ends = np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return sparse.csc_matrix((np.ones(len(rows)), rows, ends), (height, len(columns))).tocsr()


DECODER = RapporDecoder
