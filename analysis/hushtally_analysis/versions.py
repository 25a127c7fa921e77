"""Combines the versions of a metric, by value, each weighted by its reports."""

from collections.abc import Sequence

import numpy as np

from hushtally_analysis.decoders.decoder import Decoded


def combine(parts: Sequence[tuple[Decoded, int]]) -> Decoded:
    """`parts` are each version's estimates and its number of reports."""
    values = list(dict.fromkeys(value for part, _ in parts for value in part.values))
    place = {value: index for index, value in enumerate(values)}
    reports = sum(count for _, count in parts)
    raw, variance, slope = np.zeros((3, len(values)))
    for part, count in parts:
        at, weight = [place[value] for value in part.values], count / reports
        raw[at] += weight * part.raw
        variance[at] += weight**2 * part.variance
        if len(parts) == 1:
            slope[at] = part.slope
        else:  # versions may have different shares, so each one's variance is taken at its own
            variance[at] += weight**2 * part.slope * np.clip(part.raw, 0, 1)
    warnings = list(dict.fromkeys(warning for part, _ in parts for warning in part.warnings))
    if partial := len(values) - len(set(values).intersection(*(p.values for p, _ in parts))):
        warnings.append(
            f"Versions of this metric differ in {partial:,} of their values. A value's share"
            " leaves out its events in versions that did not list it, where they are __other__."
        )
    complete = all(part.complete for part, _ in parts)
    return Decoded(values, raw, variance, slope, complete, tuple(warnings))
