"""plan and compare. Counts here are seeded, so no test can fail by chance."""

import pandas
import pytest

from hushtally import InputError
from hushtally_analysis import compare, plan
from tests.rigs.browsers import PHONE, browser_page, overflows
from tests.rigs.registries import LISTS, metric_of


@pytest.mark.slow
@pytest.mark.parametrize(
    ("categories", "epsilon", "reports", "runs"),
    [(100, 2, 100_000, 12), (20, 0.5, 10**7, 50), (300, 8, 50_000, 6), (1500, 3, 10**6, 2)],
)
def test_the_plan_is_within_a_tenth_of_the_measured_error(categories, epsilon, reports, runs):
    planned = plan(categories, epsilon=epsilon, reports=reports).mechanisms
    tried = compare(categories=categories, epsilons=[epsilon], reports=reports, runs=runs, seed=1)
    for option, score in zip(planned, tried.scores, strict=True):
        assert (option.mechanism, option.bytes) == (score.mechanism, score.bytes)
        assert option.mae == pytest.approx(score.raw_mae, rel=0.1)


def test_plans_json_and_recommendation(cli):
    found = cli.json("plan", "--categories", 100, "--epsilon", 2, "--reports", 100_000)
    assert found["recommended"] == "pgr"
    for each in found["mechanisms"]:
        assert list(each) == [
            "mechanism",
            "epsilon",
            "reports",
            "mae",
            "bytes",
            "margin",
            "findable",
        ]
        assert each["bytes"] == metric_of(each["mechanism"], map(str, range(100))).report_bytes
    assert (
        cli.json("plan", "--categories", 5, "--epsilon", 2, "--error", 0.01)["recommended"] == "rr"
    )


@pytest.mark.parametrize("mechanism", LISTS)
def test_it_solves_for_the_least_epsilon_or_reports_that_reach_the_error(mechanism):
    def option(**given):
        return next(each for each in plan(50, **given).mechanisms if each.mechanism == mechanism)

    error = option(epsilon=3, reports=10**5).mae * 1.2  # so that this mechanism can reach it
    found = option(epsilon=1, error=error)
    assert found.mae <= error < option(epsilon=1, reports=found.reports - 1).mae
    found = option(reports=10**5, error=error)
    assert found.mae <= error < option(epsilon=found.epsilon - 0.001, reports=10**5).mae


def test_an_error_that_no_epsilon_reaches_is_said_to_be_out_of_reach(cli):
    command = ("plan", "--categories", 4, "--reports", 100, "--error", 0.001)
    found = {each["mechanism"]: each for each in cli.json(*command)["mechanisms"]}
    assert (found["oue"]["epsilon"], found["oue"]["mae"]) == (None, None)
    assert "out of reach" in cli(*command).out


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: plan(5, epsilon=1), "exactly two"),
        (lambda: plan(0, epsilon=1, reports=5), "categories must be"),
        (lambda: plan(5, epsilon=float("nan"), reports=5), "epsilon must be"),
        (lambda: plan(5, epsilon=0.001, error=1e-9), "larger error"),
        (lambda: compare(runs=1), "runs must be"),
        (lambda: compare(mechanisms=["eue"]), "Did you mean"),
        (lambda: compare({"a": 1}, categories=3), "Leave categories out"),
        (lambda: compare({"a": 0}), "above 0"),
    ],
)
def test_bad_input_names_the_cause(call, says):
    with pytest.raises(InputError, match=says):
        call()


@pytest.mark.slow
def test_compare_takes_the_users_counts_and_plots_offline(cli, tmp_path):
    (tmp_path / "<b>.csv").write_text("value,count\na,6000\nb,3000\n__other__,1000\n")
    flags = ("--counts", "<b>.csv", "--epsilon", "4,0.5", "--runs", 5, "--seed", 1)
    found = cli.json("compare", *flags, "--mechanism", "rr", "rappor", "--out", "c.html")
    assert (found["categories"], found["reports"]) == (2, 10_000)
    errors = {(each["mechanism"], each["epsilon"]): each["mae"] for each in found["scores"]}
    assert len(errors) == 4
    assert errors["rr", 4] < errors["rr", 0.5] < errors["rappor", 0.5]
    with browser_page(offline=True, viewport=PHONE) as page:
        page.goto((tmp_path / "c.html").as_uri())
        page.locator("#bytes .point").nth(1).wait_for(state="attached")
        assert page.locator("#mae .point").count() == page.locator("#mae .errorbar").count() == 4
        assert "<b>.csv" in page.inner_text("main")
        assert (page.trouble, overflows(page)) == ([], False)


def test_a_page_never_replaces_a_file_that_is_not_a_page(cli, tmp_path):
    (counts := tmp_path / "counts.csv").write_text("a,5\n")
    assert cli("compare", "--counts", counts, "--out", counts).status == 2
    assert counts.read_text() == "a,5\n"


@pytest.mark.slow
def test_the_plan_is_within_a_third_for_more_candidates_than_can_be_fitted():
    planned = {each.mechanism: each for each in plan(3000, epsilon=4, reports=10**10).mechanisms}
    tried = compare(
        categories=3000, epsilons=[4], reports=10**10, mechanisms=["rappor"], runs=2, seed=1
    )
    assert planned["rappor"].mae == pytest.approx(tried.scores[0].raw_mae, rel=1 / 3)


def test_plan_warns_of_a_meaningless_answer(cli):
    assert "0.005" in cli("plan", "--categories", 100, "--epsilon", 2, "--error", 0.5).err
    assert "true value" in cli("plan", "--categories", 9, "--reports", 50, "--error", 1e-5).err


@pytest.mark.parametrize("written", ["1e5", "100,000"])
def test_a_count_may_be_written_as_people_do(cli, written):
    found = cli.json("plan", "--categories", 9, "--epsilon", 2, "--reports", written)
    assert found["mechanisms"][0]["reports"] == 100_000


def test_compare_takes_a_series_and_refuses_counts_without_values():
    found = compare(pandas.Series({"a": 600, "b": 400}), epsilons=[1], runs=2)
    assert (found.reports, found.top) == (1000, 1)
    with pytest.raises(InputError, match="No count has a value"):
        compare({"": 10})
