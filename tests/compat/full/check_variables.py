"""The environment variables that no flag stands for. surface/flags.py covers the others.

Each check shows that the variable is read, by an outcome that would differ without it.
"""

from pathlib import Path

import pytest

from tests.compat.command import run, started, unreachable_address
from tests.compat.full.jobs import run_app, run_app_offline
from tests.compat.surface.routes import fetch
from tests.rigs.network import free_port
from tests.rigs.redis_servers import Redis

pytestmark = pytest.mark.usefixtures("inputs")

SECRET = "a-secret-of-some-length"
EVENT = [("rr", "search")]


def both_forms(variable):
    """The secret in the variable itself, and in the file that VARIABLE_FILE names."""
    Path("secret").write_text(f"{SECRET}\n")
    return {variable: SECRET}, {f"{variable}_FILE": "secret"}


def test_app_keys(either):
    replay = "replay events.csv --registry metrics.toml --metric rr --value word --to"
    for variables in both_forms("HUSHTALLY_APP_KEYS"):
        with either.serving("serve metrics.toml", variables) as ready:
            line = f"{replay} {ready['listen']}"
            assert either.call(run, line, {"HUSHTALLY_APP_KEY": SECRET}).status == 0
            assert either.call(run, line).status == 2


def test_dashboard_token(either):
    with either.serving("serve metrics.toml"):
        pass  # it leaves a store for the dashboard to read
    for variables in both_forms("HUSHTALLY_DASHBOARD_TOKEN"):
        with either.serving("dashboard", variables) as ready:
            assert fetch(ready["listen"], "/api/metrics", SECRET).status == 200
            assert fetch(ready["listen"], "/api/metrics").status == 401


def test_redis_password(either, tmp_path):
    with Redis(tmp_path / "redis", password=SECRET) as redis:
        for variables in both_forms("HUSHTALLY_REDIS_PASSWORD"):
            with either.serving(f"serve metrics.toml --store {redis.url}", variables):
                pass
        assert either.call(run, f"status --store {redis.url}").status == 1


def test_site_key(either):
    address, key = f"127.0.0.1:{free_port()}", {"HUSHTALLY_SITE_KEY": SECRET}
    study = f"sites itemsets --listen {address} --sites 1 --items items.txt --epsilon 1"
    join = f"sites join baskets.txt --items items.txt --to {address}"
    with started(study, key, either.script):
        assert either.call(run, join, {"HUSHTALLY_SITE_KEY": f"not-{SECRET}"}).status != 0
        assert either.call(run, join, key).status == 0


def test_do_not_track(either, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    with unreachable_address() as target:
        assert either.call(run_app, target, EVENT, {"state_dir": "device"})["dropped"] == 1


def test_xdg_data_home(either, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with unreachable_address() as target:
        either.call(run_app_offline, target, EVENT, {})
    assert (tmp_path / "data/hushtally/notes/notes.db").exists()
