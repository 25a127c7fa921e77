"""Draws the README's picture: the dashboard, on six weeks of a simulated app.

python -m benchmarks.picture [STORE]    # with a folder, the tallies are kept there
"""

import sys
import tempfile
from datetime import date, timedelta

import numpy as np

from hushtally_store import definitions, open_store
from tests.rigs.browsers import browser_page, dashboard
from tests.rigs.programs import ROOT
from tests.rigs.registries import registry_of
from tests.rigs.tallies import drawn, put, spread

FEATURES = ["search", "new note", "share", "checklist", "export", "tags", "print", "sketch"]
PAGES = [f"site-{rank}.example" for rank in range(1, 41)]


def fill(location):
    registry = registry_of(
        "notes",
        {"platform": ["linux", "mac", "windows"]},
        feature={
            "description": "Which feature was opened",
            "categories": FEATURES,
            "epsilon": 1.5,
            "max_reports": 4,
        },
        home_page={"mechanism": "rappor", "candidates": PAGES, "epsilon": 2},
    )
    feature, home_page, generator = *registry.values(), np.random.default_rng(1)
    with open_store(location, create=True) as store:
        definitions.declare(store, definitions.of_registry(registry))
        for days in range(42):
            day, launch = date.today() - timedelta(41 - days), 1 / (1 + np.exp((24 - days) / 2))  # noqa: DTZ011
            for platform, size in (("linux", 1500), ("mac", 5000), ("windows", 8000)):
                weights = [38, 26, 17 if platform == "mac" else 11, 2 + 20 * launch, 5, 4.9, 1, 0]
                events = spread(FEATURES, weights, size)
                put(store, feature, drawn(feature, events, generator), day, platform=platform)
                events = spread([*PAGES, "unlisted"], [*np.arange(1, 41) ** -1.3, 0.3], size)
                put(store, home_page, drawn(home_page, events, generator), day, platform=platform)


def main():
    with tempfile.TemporaryDirectory() as folder:
        fill(location := sys.argv[1] if sys.argv[1:] else folder)
        size = {"width": 1280, "height": 900}
        with dashboard(location) as address, browser_page(viewport=size) as page:
            page.goto(address)
            page.locator(".scatterlayer .trace").first.wait_for(state="attached")
            box = page.locator(".panel").first.bounding_box()
            clip = {"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 14}
            page.screenshot(path=ROOT / "docs/dashboard.png", clip=clip, full_page=True)


if __name__ == "__main__":
    main()
