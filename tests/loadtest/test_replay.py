import gzip

import pytest

from hushtally import load_registry
from hushtally_loadtest import fleet
from tests.rigs.collectors import stored_reports
from tests.rigs.network import Proxy, free_port
from tests.rigs.registries import TRUTHFUL, settings_for, write_registry

EVENTS = "user,page\n1,a\n1,a\n1,b\n2,b\n2,zzz\n3,c\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    return write_registry(
        tmp_path,
        m=TRUTHFUL | {"max_reports": 2},
        each=TRUTHFUL | {"unit": "device"},
        bloom=settings_for("rappor", lifetime_epsilon=2.0),
    )


def arguments(path, to, metric="m", events="events.csv"):
    return ("replay", events, "--registry", path, "--metric", metric, "--value", "page", "--to", to)


def shares(cli, *flags):
    found = cli.json("estimate", "m", *flags)
    return {
        e["value"]: round(e["share"] * found["reports"])
        for e in found["estimates"]
        if e["share"] > 1e-9
    }


def test_serve_replay_and_estimate_with_each_devices_cap(cli, path, serve, store, location):
    to = serve(load_registry(path), store).address
    done = cli.json(*arguments(path, to), "--device", "user", "--label", "platform=mac")
    counts = [done[key] for key in ("devices", "events", "reports", "over_budget", "unlisted")]
    assert counts == [3, 6, 5, 1, 1]
    expected = {"a": 2, "b": 1, "c": 1, "__other__": 1}
    assert shares(cli, "--store", location, "--where", "platform=mac") == expected


def test_without_a_device_column_each_row_is_a_device(cli, path, fake):
    assert cli.json(*arguments(path, fake.address, "each"))["reports"] == 6
    assert cli.json(*arguments(path, fake.address, "each"), "--device", "user")["reports"] == 3


@pytest.mark.parametrize(("flags", "distinct"), [((), 6), (("--device", "user"), 5)])
def test_each_device_has_its_own_rappor_secret(cli, path, fake, flags, distinct):
    cli.json(*arguments(path, fake.address, "bloom"), *flags)
    assert len(set(fake.reports(load_registry(path)["bloom"]))) == distinct


def test_a_spreadsheets_file_reads_like_a_clean_one(cli, path, serve, sqlite, tmp_path):
    saved = "Visits in March\r\n\r\n" + EVENTS.replace(",", ";").replace("\n", "\r\n")
    (tmp_path / "saved").write_bytes(
        gzip.compress(saved.replace("page", " Page ").encode("utf-16"))
    )
    cli.json(*arguments(path, serve(load_registry(path), sqlite).address, events="saved"))
    assert shares(cli) == {"a": 2, "b": 2, "c": 1, "__other__": 1}


@pytest.mark.parametrize(
    ("events", "says"),
    [
        (EVENTS + "4,a,extra\n", "line 8"),
        (EVENTS + ",a\n", "line 8: the user cell is empty"),
        (EVENTS.replace("page", "pages"), "Did you mean 'pages'"),
        ("user,page\n", "no rows"),
    ],
)
def test_a_fault_anywhere_in_the_file_sends_nothing(cli, path, fake, tmp_path, events, says):
    (tmp_path / "events.csv").write_text(events)
    result = cli(*arguments(path, fake.address), "--device", "user")
    assert (result.status, says in result.err, fake.requests) == (2, True, [])


def test_a_lost_answer_is_retried_and_counted_once(cli, path, serve, sqlite, monkeypatch):
    monkeypatch.setattr(fleet, "FIRST_PATIENCE", 60)
    registry, cuts = load_registry(path), iter([True])
    port = int(serve(registry, sqlite).address.rpartition(":")[2])
    with Proxy(port, cut=lambda: next(cuts, False)) as proxy:
        cli.json(*arguments(path, proxy.address))
    assert (proxy.cuts, stored_reports(sqlite, registry["m"])) == (1, 6)


def test_an_interruption_says_how_much_was_sent(cli, path, fake, monkeypatch):
    def report_then_interrupt(self, devices, report=fleet.Fleet.report):
        report(self, devices)
        raise KeyboardInterrupt

    monkeypatch.setattr(fleet.Fleet, "report", report_then_interrupt)
    assert "6 reports were acknowledged" in cli(*arguments(path, fake.address)).err


def test_a_collector_that_is_down_or_has_another_registry(cli, path, serve, sqlite, monkeypatch):
    monkeypatch.setattr(fleet, "FIRST_PATIENCE", 0)
    down = cli(*arguments(path, f"127.0.0.1:{free_port()}"))
    assert (down.status, "`hushtally serve` is running" in down.err) == (1, True)
    to = serve(load_registry(path), sqlite).address
    write_registry(path.parent, m=TRUTHFUL | {"epsilon": 1})
    drifted = cli(*arguments(path, to))
    assert (drifted.status, "Serve the same registry" in drifted.err) == (2, True)
    assert cli.json("estimate", "m")["reports"] == 0
