"""Decodes the versions of a metric, and combines them by value, each weighted by its reports."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from hushtally.errors import InputError
from hushtally.mechanisms.randomiser import OTHER, plain_text
from hushtally.metric import Metric
from hushtally.registry import MAX_CANDIDATES
from hushtally_analysis.decoders import DECODERS
from hushtally_analysis.decoders.decoder import Decoded, Floats
from hushtally_analysis.intervals import intervals
from hushtally_collector.counting import Counts, total

# Each version of one metric with its counts, the latest last.
Counted = Sequence[tuple[Metric, Counts]]


def with_reports(counted: Counted) -> Counted:
    return [(metric, counts) for metric, counts in counted if total(counts)]


def reports_in(counted: Counted) -> int:
    return sum(total(counts) for _, counts in counted)


def candidates_for(metrics: Sequence[Metric], given: Iterable[str] | None) -> Sequence[str]:
    """Those given, or else the latest that a registry listed."""
    if given is None:
        return next((metric.candidates for metric in reversed(metrics) if metric.candidates), ())
    if all(metric.categories for metric in metrics):
        raise InputError(f"Candidates are for RAPPOR, and {metrics[-1].name} lists its categories.")
    listed = list(dict.fromkeys(map(plain_text, [given] if isinstance(given, str) else given)))
    if len(listed) > MAX_CANDIDATES:
        raise InputError(f"The limit is {MAX_CANDIDATES:,} candidates, not {len(listed):,}.")
    return listed


def steady_values(metrics: Iterable[Metric], candidates: Sequence[str]) -> set[str]:
    """The values that mean the same in all these versions."""
    lists = {frozenset(metric.categories or candidates) for metric in metrics}
    return set(frozenset.intersection(*lists)) - ({OTHER} if len(lists) > 1 else set())


def decode(used: Counted, candidates: Sequence[str]) -> Decoded:
    """Every version must have reports."""
    parts = [DECODERS[m.mechanism].decode(m._randomiser, counts, candidates) for m, counts in used]
    if len(parts) == 1:
        return parts[0]
    return _combine(parts, [total(counts) / reports_in(used) for _, counts in used])


def unlisted(decoded: Decoded) -> Decoded:
    """The share of the events that have none of the listed values."""
    if decoded.complete:
        at = [decoded.values.index(OTHER)]
        raw, variance, slope = decoded.raw[at], decoded.variance[at], decoded.slope[at]
    else:
        raw, variance, slope = np.array([[1 - decoded.raw.sum()], [decoded.sum_variance], [0]])
    return Decoded([OTHER], raw, variance, slope, complete=False)


def mixed_units(used: Counted) -> list[str]:
    if len({(m.unit, m.period if m.unit == "device" else "") for m, _ in used}) < 2:
        return []
    return [
        "Versions of this metric count different things: events, or devices in a period. Their"
        " shares are not comparable. Choose dates on one side of that change."
    ]


def some_of(values: Iterable[str]) -> str:
    listed = sorted(values)
    return ", ".join(map(repr, listed[:5])) + " and more" * (len(listed) > 5)


def _combine(parts: Sequence[Decoded], weights: Sequence[float]) -> Decoded:
    values = list(dict.fromkeys(value for part in parts for value in part.values))
    place = {value: index for index, value in enumerate(values)}
    raw, growth, likely, hidden = np.zeros((4, len(values)))
    # Versions that share permanent noise err together, so their errors add, not their variances.
    # The last place is for the sum of the shares.
    errors: defaultdict[Hashable, Floats] = defaultdict(lambda: np.zeros(len(values) + 1))
    for index, (part, weight) in enumerate(zip(parts, weights, strict=True)):
        at = [place[value] for value in part.values]
        raw[at] += weight * part.raw
        error = np.sqrt(np.r_[part.variance, part.sum_variance])
        errors[part.shared_noise or index][[*at, -1]] += weight * error
        # Versions may have different shares, so each one's slope counts by its own.
        own = np.clip(part.raw, 1e-12, 1)
        growth[at] += weight**2 * part.slope * own
        likely[at] += weight * own
        hidden[at] += weight * part.hidden
        absent = [place[value] for value in place.keys() - {*part.values, OTHER}]
        hidden[absent] += weight * intervals(unlisted(part))[1]
    variance = np.sum(np.square(list(errors.values())), axis=0)

    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    if partial := set(values) - set(values).intersection(*(part.values for part in parts)):
        warnings.append(
            f"Not every version lists {some_of(partial)}. Such a share leaves out the events in"
            " the other versions, where they are __other__, and its interval allows for them."
            " For a full share, choose dates after the change."
        )
    return Decoded(
        values,
        raw,
        variance[:-1],
        growth / likely,
        complete=all(part.complete for part in parts),
        step=max(part.step * weight for part, weight in zip(parts, weights, strict=True)),
        sum_variance=float(variance[-1]),
        hidden=hidden,
        warnings=tuple(warnings),
    )
