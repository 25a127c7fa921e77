"""Decodes the versions of a metric, and combines them by value, each weighted by its reports."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from hushtally_analysis.decoders import decoder_of
from hushtally_analysis.decoders.decoder import Decoded, Floats
from hushtally_analysis.intervals import intervals
from hushtally_core.errors import InputError
from hushtally_core.kinds.strings import MAX_CANDIDATES
from hushtally_core.metric import Metric
from hushtally_core.values import OTHER, plain_text
from hushtally_store.counting import Counts, total

# Each version of one metric with its counts, the latest last.
Counted = Sequence[tuple[Metric, Counts]]


def with_reports(counted: Counted) -> Counted:
    return [(metric, counts) for metric, counts in counted if total(counts)]


def reports_in(counted: Counted) -> int:
    return sum(total(counts) for _, counts in counted)


def combinable(counted: Counted) -> tuple[Counted, list[str]]:
    """The versions that give the same form of answer as the latest with reports, and a warning."""
    answer = (with_reports(counted) or counted)[-1][0].kind.answer
    kept = [(metric, counts) for metric, counts in counted if metric.kind.answer == answer]
    if not (left_out := reports_in(counted) - reports_in(kept)):
        return kept, []
    return kept, [
        f"{left_out:,} reports are left out, from versions that took another kind of value. To see"
        " them, choose dates before that change."
    ]


def like(kept: Counted, counted: Counted) -> Counted:
    """The entries of `counted` whose versions are also in `kept`."""
    wanted = {metric.fingerprint for metric, _ in kept}
    return [(metric, counts) for metric, counts in counted if metric.fingerprint in wanted]


def span(metrics: Iterable[Metric]) -> tuple[float, float]:
    """The bounds that hold the answers of all these versions."""
    lows, highs = zip(*(metric.kind.span for metric in metrics), strict=True)
    return min(lows), max(highs)


def values_for(counted: Counted, given: Iterable[str] | None) -> Sequence[str]:
    """The candidates and, if none were given, every string that a search finds."""
    listed = list(candidates_for([metric for metric, _ in counted], given))
    if given is None:
        decoders = [(decoder_of(metric), counts) for metric, counts in with_reports(counted)]
        searching = sum(decoder.searches for decoder, _ in decoders)
        for decoder, counts in decoders:
            listed += decoder.search(counts, searching)
    return list(dict.fromkeys(listed))


def candidates_for(metrics: Sequence[Metric], given: Iterable[str] | None) -> Sequence[str]:
    """The candidates that were given, or else the latest that a registry listed."""
    if given is None:
        return next((metric.candidates for metric in reversed(metrics) if metric.candidates), ())
    if not any(metric.kind.takes_candidates for metric in metrics):
        raise InputError(
            f"Candidates are for RAPPOR and discover, and {metrics[-1].name} takes"
            f" {metrics[-1].kind.description}. Leave the candidates out."
        )
    listed = list(dict.fromkeys(map(plain_text, [given] if isinstance(given, str) else given)))
    if len(listed) > MAX_CANDIDATES:
        raise InputError(f"The limit is {MAX_CANDIDATES:,} candidates, not {len(listed):,}.")
    return listed


def steady_values(metrics: Sequence[Metric], candidates: Sequence[str]) -> set[str]:
    """The values that mean the same in all these versions."""
    lists = {frozenset(decoder_of(metric).values(candidates)) for metric in metrics}
    lengths = {metric.kind.max_bytes for metric in metrics}
    return set(frozenset.intersection(*lists)) - (
        {OTHER} if max(len(lists), len(lengths)) > 1 else set()
    )


def decode(
    used: Counted, candidates: Sequence[str], bounds: tuple[float, float] | None = None
) -> Decoded:
    """Each version must have reports. Estimates are fractions of `bounds`, or else of the span."""
    lists = [decoder_of(metric).values(candidates) for metric, _ in used]
    unfit = set(candidates).difference(*lists)  # kept, so that a decoder can warn of them
    parts = [
        decoder_of(m).decode(counts, [v for v in candidates if v in own])
        for (m, counts), own in zip(used, (unfit.union(each) for each in lists), strict=True)
    ]
    bounds = bounds or span(metric for metric, _ in used)
    parts = [_within(bounds, m.kind.span, part) for (m, _), part in zip(used, parts, strict=True)]
    if len(parts) == 1:
        return parts[0]
    return _combine(parts, [total(counts) / reports_in(used) for _, counts in used])


def _within(bounds: tuple[float, float], own: tuple[float, float], part: Decoded) -> Decoded:
    """Rescales estimates that are fractions of `own` to fractions of `bounds`."""
    start, scale = (x / (bounds[1] - bounds[0]) for x in (own[0] - bounds[0], own[1] - own[0]))
    return replace(
        part,
        raw=start + scale * part.raw,
        variance=scale**2 * part.variance,
        step=scale * part.step,
    )


def unlisted(decoded: Decoded) -> Decoded:
    """The share of the events that have none of the listed values."""
    if decoded.complete:
        at = [decoded.values.index(OTHER)]
        raw, variance, slope = decoded.raw[at], decoded.variance[at], decoded.slope[at]
    else:
        raw, variance, slope = np.array([[1 - decoded.raw.sum()], [decoded.sum_variance], [0]])
    return Decoded([OTHER], raw, variance, slope, complete=False)


def mismatches(used: Counted) -> list[str]:
    """Warnings about versions that ask different questions."""
    found = []
    if len({(m.unit, m.period if m.unit == "device" else "") for m, _ in used}) > 1:
        found.append("count different things: events, or devices in a period")
    if len({metric.kind.span for metric, _ in used}) > 1:
        found.append("clamp values to different ranges")
    return [
        f"Versions of this metric {how}, so their results may not be comparable. Choose dates on"
        " one side of that change."
        for how in found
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
        # The true share may differ between versions, so each slope is weighted by its own share.
        own = np.clip(part.raw, 1e-12, 1)
        growth[at] += weight**2 * part.slope * own
        likely[at] += weight * own
        hidden[at] += weight * part.hidden
        absent = [place[value] for value in place.keys() - {*part.values, OTHER}]
        hidden[absent] += weight * intervals(unlisted(part))[1]
        if not part.complete and OTHER in part.values:
            hidden[absent] += weight * intervals(part)[1][part.values.index(OTHER)]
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
        selected=any(part.selected for part in parts),
        warnings=tuple(warnings),
    )
