"""How much each metric lets one device reveal, for whoever reviews a registry."""

from dataclasses import dataclass

from hushtally_core.metric import Metric

# At a total of 10, reports can shift the odds between two histories by a factor of 22,000.
WEAK_ABOVE = 10.0


@dataclass(frozen=True)
class Exposure:
    metric: str
    mechanism: str
    epsilon: float
    unit: str
    max_reports: int
    period: str
    period_epsilon: float | None  # None for RAPPOR, where reports × ε is no bound
    lifetime_epsilon: float | None
    bytes: int
    categories: tuple[str, ...]  # without __other__
    range: tuple[float, float] | None
    max_bytes: int | None  # the longest string that `discover` can report
    fingerprint: str
    warning: str | None


def exposure(metric: Metric) -> Exposure:
    lifetime = metric.lifetime_epsilon
    per_period = None if lifetime else metric.max_reports * metric.epsilon
    warning = None
    if lifetime and lifetime > WEAK_ABOVE:
        warning = (
            f"{metric.name}: repeats of one value reveal up to ε = {lifetime:.4g}, too large to"
            f" mean much. Bring lifetime_epsilon to {WEAK_ABOVE:g} or less."
        )
    elif per_period and per_period > WEAK_ABOVE:
        fix = ', lower max_reports, or use unit = "device"' if metric.max_reports > 1 else ""
        warning = (
            f"{metric.name}: one device can spend ε = {per_period:.4g} each {metric.period}, too"
            f" large to mean much. To bring it to {WEAK_ABOVE:g} or less, lower epsilon{fix}."
        )
    return Exposure(
        metric.name,
        metric.mechanism,
        metric.epsilon,
        metric.unit,
        metric.max_reports,
        metric.period,
        per_period,
        lifetime,
        metric.report_bytes,
        metric.categories[:-1],
        metric.range,
        metric.kind.max_bytes,
        metric.fingerprint.hex(),
        warning,
    )
