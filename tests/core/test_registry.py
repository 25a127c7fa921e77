import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushtally import InputError, RegistryError, load_registry
from hushtally_core.periods import period_start
from tests.rigs.registries import LETTERS, registry_of

HEAD = 'app = "a"\n[metrics.m]\n'
GOOD = HEAD + 'categories = ["x", "é"]\nepsilon = 2\n'
RAPPOR = HEAD + 'mechanism = "rappor"\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "r.toml").write_bytes(text.encode(encoding))
    return load_registry(tmp_path / "r.toml")


def test_defaults(tmp_path):
    metric = load(tmp_path, GOOD)["m"]
    assert metric.categories == ("x", "é", "__other__")
    assert (metric.unit, metric.period, metric.max_reports) == ("event", "day", 10)
    rappor = load(tmp_path, RAPPOR + "epsilon = 1.5")["m"]
    assert (rappor.lifetime_epsilon, rappor.report_bytes) == (3.0, 17)


@pytest.mark.parametrize(("listed", "chosen"), [(23, "rr"), (24, "oue")])
def test_the_default_mechanism_changes_at_three_e_to_the_epsilon_plus_two(listed, chosen):
    metric = registry_of(m={"categories": list(map(str, range(listed))), "epsilon": 2})["m"]
    assert metric.mechanism == chosen


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "app is missing"),
        (GOOD + "range = [0, 1]", "Keep one"),
        (HEAD + 'epsilon = 1\nmechanism = "laplace"', "range is missing"),
        (HEAD + 'epsilon = 1\nmechanism = "oue"\nrange = [0, 1]', 'mechanism = "hybrid"'),
        *((HEAD + f"epsilon = 1\nrange = {each}", "must rise") for each in ("[1, 1]", "[2, 1]")),
        *((HEAD + f"epsilon = 1\nrange = [0, {each}]", "within") for each in ("inf", "nan")),
        *(
            (HEAD + f"epsilon = 1\nrange = {r}", "two numbers")
            for r in ("5", '["0", 1]', "[0, true]")
        ),
        (HEAD + 'epsilon = 1\nmechanism = "discover"\nmax_bytes = 65', "from 1 to 64"),
        ('app = "a"', "0 metrics"),
        ("app = ", "not valid TOML"),
        ("app = “a”", "Use straight quotes"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ('app = "a/b"', "cannot be the app name"),
        ('app = "a"\nmetrics = 1', "must be a table"),
        (GOOD.replace("metrics", "metric"), "Did you mean 'metrics'"),
        (GOOD + "epsilom = 1", "Did you mean 'epsilon'"),
        (GOOD + 'mechanism = "OUE"', "Did you mean 'oue'"),
        (GOOD + 'period = "month"', "Choose from: 'hour', 'day', 'week'"),
        (GOOD + "bits = 64", 'set mechanism = "rappor"'),
        (GOOD + "max_reports = 1000001", "from 1 to 1,000,000"),
        (GOOD + "max_reports = true", "whole number"),
        (GOOD + 'unit = "device"\nmax_reports = 2', "Remove max_reports"),
        (GOOD + 'categories_file = "x"', "Keep one"),
        (GOOD + "[labels]\nos = []", "0 entries"),
        (GOOD + '[labels]\nday = ["x"]', "names a period"),
        (GOOD.replace("= 2", "= 0"), "from 0.001 to 100"),
        (GOOD.replace("= 2", "= nan"), "from 0.001 to 100"),
        (GOOD.replace("= 2", '= "2"'), "without quotes"),
        (GOOD.replace('"x"', "1"), "Put it in quotes"),
        (GOOD.replace('"x"', '"e\\u0301"'), "twice"),
        (GOOD.replace('"x"', '"__other__"'), "Remove it"),
        (HEAD + 'categories = ["x"]', "epsilon is missing"),
        (HEAD + 'epsilon = 1\ncategories_file = "gone.txt"', "gone.txt does not exist"),
        (RAPPOR + "epsilon = 2\nlifetime_epsilon = 1", "from 2 to 200"),
        (RAPPOR + "f = 1\np = 0.5\nq = 0.75", "below 1"),
        (RAPPOR + "f = 0\np = 0.5\nq = 0.75", "above 0"),
        (RAPPOR + "f = 0.5\np = 0.5\nq = 0.5", "greater than p"),
        (RAPPOR + "f = 0.5\np = 0.5", "q is missing"),
        (RAPPOR + "f = 0.5\nepsilon = 1", "one set or the other"),
        (RAPPOR + "epsilon = 1\nbits = 4096\ncohorts = 4096", "from 1 to 256"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_registry_names_the_cause(tmp_path, text, says):
    with pytest.raises(RegistryError) as caught:
        load(tmp_path, text)
    assert says in str(caught.value)
    assert "r.toml" in str(caught.value)


def test_an_unknown_metric_is_a_key_error_with_a_suggestion():
    registry = registry_of(feature={"categories": LETTERS, "epsilon": 1})
    assert "featur" not in registry
    with pytest.raises(InputError, match=r"^The registry has no metric 'featur'. Did you mean"):
        registry["featur"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_as_people_save_them_give_the_same_fingerprint(tmp_path, encoding, newline):
    clean = load(tmp_path, GOOD)["m"].fingerprint
    (tmp_path / "c.txt").write_bytes(" x \n\né\n\n".replace("\n", newline).encode(encoding))
    for text in (GOOD, HEAD + 'categories_file = "c.txt"\nepsilon = 2.0'):
        assert load(tmp_path, text.replace("\n", newline), encoding)["m"].fingerprint == clean


@pytest.mark.parametrize(
    ("saved", "entries"),
    [
        ('a,\n"b, ""c""",\n,\nd ,\n', ("a", 'b, "c"', "d")),
        ("a;\nb;\n", ("a", "b")),
        ("Paris, France\nRome, Italy\n", ("Paris, France", "Rome, Italy")),
        ('"1,5"\n"2,5"\n', ("1,5", "2,5")),
        ("page,visits\na,3\nb,4\n", None),
        ("a\tx\nb\ty\n", None),
    ],
)
def test_a_spreadsheets_column_is_a_list_and_its_table_is_refused(tmp_path, saved, entries):
    (tmp_path / "c.csv").write_text(saved)
    text = HEAD + 'categories_file = "c.csv"\nepsilon = 2'
    if entries:
        assert load(tmp_path, text)["m"].categories[:-1] == entries
    else:
        with pytest.raises(RegistryError, match="several columns"):
            load(tmp_path, text)


def test_values_that_end_in_a_comma_and_a_number_are_values_in_a_text_file(tmp_path):
    (tmp_path / "c.txt").write_text("iPhone14,2\niPhone15,3\n")
    metric = load(tmp_path, HEAD + 'categories_file = "c.txt"\nepsilon = 2')["m"]
    assert metric.categories[:-1] == ("iPhone14,2", "iPhone15,3")


def test_the_fingerprint_covers_meaning_and_nothing_else():
    base = {"categories": ["a", "b"], "epsilon": 2, "mechanism": "oue"}

    def fingerprint(app="app", name="m", **changes):
        return registry_of(app, **{name: base | changes})[name].fingerprint

    changes = [
        *({}, {"app": "b"}, {"name": "n"}, {"epsilon": 2.0000001}, {"mechanism": "ue"}),
        *({"categories": ["b", "a"]}, {"categories": ["ab"]}, {"categories": ["a,1:b"]}),
        *({"unit": "device"}, {"period": "hour"}),
    ]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
    assert fingerprint(max_reports=3, description="new") == fingerprint()


values = st.recursive(
    st.floats() | st.integers(-2, 300) | st.booleans() | st.sampled_from(["rappor", "rr", "x", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("k"), inner),
    max_leaves=4,
)
keys = "categories epsilon mechanism unit max_reports bits hashes cohorts f p q lifetime_epsilon"


@given(
    st.sampled_from([{"categories": LETTERS, "epsilon": 1}, {"mechanism": "rappor", "epsilon": 1}]),
    st.dictionaries(st.sampled_from(keys.split()), values, max_size=2),
)
def test_any_settings_give_a_working_metric_or_a_clear_error(base, changes):
    with contextlib.suppress(RegistryError):
        metric = registry_of(m=base | changes)["m"]
        assert 0 < metric.epsilon < math.inf
        assert len(metric.perturb("a")) == metric.report_bytes


def test_periods_begin_on_the_hour_at_midnight_and_on_monday():
    moment = 1_700_000_000.5  # Tuesday 2023-11-14 22:13:20 UTC
    starts = [period_start(period, moment) for period in ("hour", "day", "week")]
    assert starts == [1_699_999_200, 1_699_920_000, 1_699_833_600]
