"""Each version's SDK reports to the other version's collector, over gRPC."""

import pytest

from hushtally import load_registry
from tests.compat.full.jobs import run_app, run_commands
from tests.compat.inputs import REGISTRY
from tests.compat.reports import true_values

METRICS = load_registry(REGISTRY)
REPORTS = 4000


@pytest.mark.parametrize(("sdk", "collector"), [("release", "today"), ("today", "release")])
def test_every_report_of_every_mechanism_is_counted_and_decodes(sdk, collector, request, inputs):
    """False-alarm rate: under 1e-12. Each margin is over 8 standard errors."""
    sdk, collector = request.getfixturevalue(sdk), request.getfixturevalue(collector)
    events = [(name, value) for name in METRICS for value in true_values(METRICS[name], REPORTS)]
    options = {"state_dir": "device", "labels": {"platform": "mac"}, "app_key": "the-app-key"}

    with collector.serving("serve metrics.toml", {"HUSHTALLY_APP_KEYS": "the-app-key"}) as ready:
        stats = sdk.call(run_app, ready["listen"], events, options)
    assert stats == {"sent": len(events), "over_budget": 0, "dropped": 0}

    lines = [
        f"estimate {name} --where platform=mac"
        + (" --candidates candidates.txt" if name == "discover" else "")
        for name in METRICS
    ]
    for result in collector.call(run_commands, *lines).values():
        assert result["reports"] == REPORTS, result["metric"]
        if result["range"]:
            assert result["mean"] == pytest.approx(35, abs=5), result["metric"]
        else:
            shares = {each["value"]: each["raw"] for each in result["estimates"]}
            found = [shares["search"], shares["café"]]
            assert found == pytest.approx([0.75, 0.25], abs=0.2), result["metric"]
