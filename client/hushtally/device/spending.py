"""Turns events into queued reports. The caller's one transaction holds the spend and the report."""

from collections.abc import Sequence
from typing import Any

from hushtally.device import budget, outbox
from hushtally.device.folder import State
from hushtally_core.mechanisms import noise
from hushtally_core.metric import Metric


def choose(metric: Metric, inputs: Sequence[Any], allowed: int) -> Sequence[Any]:
    """Which of a period's events are reported. The choice never looks at their values."""
    if metric.unit == "device" and inputs and allowed:
        return [inputs[noise.below(len(inputs))]]
    return inputs[:allowed]


def queue(
    state: State, metric: Metric, start: int, labels: str, inputs: Sequence[Any]
) -> dict[bytes, int]:
    """Returns the new reports in each batch. All other events were over budget."""

    def reports(allowed: int) -> bytes:
        chosen = choose(metric, inputs, allowed)
        return metric._randomise(chosen, [state.secret or b""] * len(chosen))

    if metric.unit == "device" and (held := outbox.held(state.db, metric, start)):
        # Reservoir sampling, on reports so that no true value is kept. Only the last is sent.
        batch, seen = held
        seen += len(inputs)
        replace = noise.below(seen) < len(inputs)
        outbox.redraw(state.db, batch, seen, reports(1) if replace else None)
        return {}
    granted = budget.spend(state.db, metric, start, len(inputs))
    if not granted:
        return {}
    if metric.unit == "device":
        return outbox.insert(state.db, metric, start, labels, reports(1), seen=len(inputs))
    return outbox.add(state.db, metric, start, labels, reports(granted))
