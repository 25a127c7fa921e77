"""What a metric's ε means, in plain words. Every figure is rounded up, so it is still a bound."""

import math
from collections.abc import Sequence

from hushtally.exposure import WEAK_ABOVE, exposure
from hushtally.metric import Metric
from hushtally_files.output import rounded_up


def in_plain_words(versions: Sequence[Metric]) -> list[str]:
    epsilon = max(metric.epsilon for metric in versions)
    if epsilon > WEAK_ABOVE:
        one = "At an ε this large, a report can all but give its true value away."
    else:
        odds, sure = rounded_up(math.exp(epsilon), 2), rounded_up(100 / (1 + math.exp(-epsilon)), 1)
        one = (
            f"A report is at most {odds} times as likely under one true value as under another, so"
            f" someone who thought two values equally likely can become at most {sure}% sure."
        )
    totals = list(dict.fromkeys(map(_over_time, versions)))
    if len(totals) > 1:
        totals = [f"In one version: {total}" for total in totals]
    return [
        f"Each event is randomised on the device before it is sent. {one}",
        *totals,
        "ε does not hide that a device reported, how often it did, or its labels.",
    ]


def _over_time(metric: Metric) -> str:
    found = exposure(metric)
    weak = ", which is too large to mean much" * bool(found.warning)
    if found.period_epsilon is None:
        return (
            "That holds for a report seen alone. Any number of a device's reports of one value"
            f" reveal up to ε = {rounded_up(found.lifetime_epsilon)}{weak}. Each other value spends"
            " that again, a device's reports can be linked, and a change of value can be seen."
        )
    reports = f"{metric.max_reports:,} report{'s' * (metric.max_reports > 1)}"
    return (
        f"With the registry last served, a device sends at most {reports} each {metric.period}, for"
        f" a total of ε = {rounded_up(found.period_epsilon)}{weak}. Totals add up over"
        f" {metric.period}s and over metrics."
    )
