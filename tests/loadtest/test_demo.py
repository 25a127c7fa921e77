import math

import pytest
from playwright.sync_api import sync_playwright

from tests.rigs.programs import chromium


def test_the_demo_meets_theory_on_every_store(cli, location):
    """The error of `raw` is known, and projection lowers it by up to a third at this size. A mean
    of 100 errors varies by 8%, so these limits are over five standard errors out: under 1e-5."""
    found = cli.json("demo", "--users", 20_000, "--store", location, "--seed", 1)
    assert (found["users"], found["events"]) == (20_000, pytest.approx(80_000, rel=0.02))
    variances = {"rr": 2.75, "rappor": 1.96, "ue": 0.92, "oue": 0.73}
    sizes = {"rr": 49, "rappor": 113, "ue": 97, "oue": 97}
    for each in found["mechanisms"]:
        theory = math.sqrt(2 / math.pi * variances[each["mechanism"]] / found["events"])
        assert 0.4 * theory < each["mae"] < 1.4 * theory
        assert (each["reports"], each["epsilon"]) == (found["events"], pytest.approx(2))
        assert each["bytes_per_user"] == pytest.approx(sizes[each["mechanism"]], abs=1.5)
    assert len(found["mechanisms"]) == 4


def test_a_seed_fixes_the_users_and_not_the_noise_and_runs_do_not_mix(cli):
    first, second = (
        cli.json("demo", "--users", 500, "--seed", 7, "--store", "s") for _ in range(2)
    )
    assert first["events"] == second["events"] == second["mechanisms"][0]["reports"]
    assert [m["mae"] for m in first["mechanisms"]] != [m["mae"] for m in second["mechanisms"]]


def test_the_page_draws_offline_and_fits_a_phone(cli, tmp_path):
    result = cli("demo", "--users", 500, "--out", "out")
    assert "item-001" in result.out
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        trouble, fetched = [], []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address := (tmp_path / "out" / "index.html").as_uri())
        for button, items in (("Top 20", 20), ("All", 100)):
            page.get_by_role("button", name=button).click()
            page.locator(".barlayer .point").nth(4 * items - 1).wait_for(state="attached")
            assert page.locator(".scatterlayer .point").count() == 4 * items
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        browser.close()
    assert (trouble, fetched) == ([], [address])
