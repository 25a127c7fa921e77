"""Decodes RAPPOR against candidates, by weighted least squares.

In each cohort, a bit's debiased rate is the summed share of the values that set it. Strings that
are not candidates set bits evenly on average, so one more unknown stands for them all. Without
it, their share would be spread over the candidates.

A device's repeats of a value share their permanent noise, and an unlisted string's bits are not
really even. Both add scatter that the noise alone would not, and a heavy user adds it all to one
cohort. So each cohort's variance is the larger of the noise's and that of its own residuals.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from hushtally.errors import InputError
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.thresholds import SCALE
from hushtally_analysis.decoders.decoder import Decoded, Decoder
from hushtally_collector.counting import Counts, total

# Keeps the system solvable where candidates cannot be told apart; too small to bias the others.
_RIDGE = 1e-9


def _decode(rappor: Rappor, counts: Counts, candidates: Sequence[str]) -> Decoded:
    if not candidates:
        raise InputError(
            "RAPPOR is decoded against candidate strings, and there are none. Give --candidates"
            " FILE, or add candidates_file to the registry."
        )
    cohorts = np.flatnonzero(counts[:, 0])
    sizes, reports = counts[cohorts, :1], total(counts)
    high, low = (rate / SCALE**2 for rate in rappor.rates)
    observed = ((counts[cohorts, 1:] / sizes - low) / (high - low)).reshape(-1)
    weights = np.repeat(sizes / reports, rappor.bits)

    design = _design(rappor, candidates, cohorts.tolist())
    weighted = design.T @ sparse.diags(weights)
    normal = (weighted @ design).toarray()
    normal[np.diag_indices_from(normal)] += _RIDGE
    factor = linalg.cholesky(normal, lower=True, overwrite_a=True)
    shares = linalg.cho_solve((factor, True), weighted @ observed)
    inverse, _ = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse += np.tril(inverse, -1).T
    inverse = inverse.T  # the same matrix, in the order that a sparse product need not copy

    noise = max(high * (1 - high), low * (1 - low)) / (high - low) ** 2
    residuals, variance = observed - design @ shares, np.zeros(len(shares))
    for place, size in enumerate(sizes[:, 0]):
        rows = slice(place * rappor.bits, (place + 1) * rappor.bits)
        # How far each share moves with each of this cohort's bits.
        pull = design[rows] @ inverse * (size / reports)
        # A bit that pulls the fit toward itself has too small a residual, so correct as in HC3.
        leverage = np.asarray(design[rows].multiply(pull).sum(axis=1)).reshape(-1)
        freedom = float(((1 - leverage) ** 2).sum())
        scatter = float(residuals[rows] @ residuals[rows]) / freedom if freedom > 1e-3 else 0
        variance += max(noise / size, scatter) * np.einsum("ij,ij->j", pull, pull)
    tangled = inverse.diagonal()[:-1] * _RIDGE > 1e-5
    warning = (
        f"{tangled.sum():,} candidates cannot be told apart with these reports, so their shares"
        " are guesses. Use fewer candidates, or more bits or cohorts."
    )
    return Decoded(
        candidates,
        raw=shares[:-1],
        variance=np.where(tangled, np.inf, variance[:-1]),
        slope=np.zeros(len(candidates)),
        complete=False,
        warnings=(warning,) if tangled.any() else (),
    )


def _design(rappor: Rappor, candidates: Sequence[str], cohorts: list[int]) -> sparse.csr_matrix:
    """A row for each cohort and bit; a column for each candidate, and one for all other strings."""
    cells = [
        (place * rappor.bits + bit, column)
        for column, value in enumerate(map(rappor.clean, candidates))
        for place, cohort in enumerate(cohorts)
        for bit in rappor.bloom(value, cohort)
    ]
    height = len(cohorts) * rappor.bits
    listed = sparse.coo_matrix(
        (np.ones(len(cells)), tuple(np.array(cells).T)), shape=(height, len(candidates))
    )
    unlisted = np.full((height, 1), 1 - (1 - 1 / rappor.bits) ** rappor.hashes)
    return sparse.hstack([listed, sparse.coo_matrix(unlisted)], format="csr")


def _support(rappor: Rappor, value: bytes) -> list[tuple[int, int]]:
    cohorts = range(rappor.cohorts)
    return [(cohort, 1 + bit) for cohort in cohorts for bit in rappor.bloom(value, cohort)]


RAPPOR = Decoder(_decode, _support)
