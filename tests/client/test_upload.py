import itertools
import logging

import grpc
import pytest
import trustme

from hushtally import InputError, Stats, policy
from hushtally.upload.backoff import backoff
from hushtally_core.endpoint import Endpoint
from hushtally_proto import RETRY_HINT
from hushtally_proto.v1 import collector_pb2 as wire
from tests.rigs.collectors import stored_reports
from tests.rigs.network import Proxy, eventually, free_port
from tests.rigs.registries import TRUTHFUL, registry_of, settings_for

MANY = TRUTHFUL | {"max_reports": 1_000_000}


def test_reports_go_in_the_background_with_their_labels_and_period(start, fake, monkeypatch):
    monkeypatch.setattr(policy, "UPLOAD_DELAY", 0.05)
    client = start(labels={"platform": "mac"})
    client.record("m", "b")
    eventually(lambda: client.stats().sent)
    (batch,) = fake.stored.values()
    assert (dict(batch.labels), batch.reports) == ({"platform": "mac"}, b"\1")
    assert batch.period_start % 86_400 == 0


def test_a_retry_sends_the_same_id_and_bytes_in_this_run_and_the_next(run, start, fake):
    fake.answer = fake.fail
    settings = settings_for("oue")
    with start(settings) as client:
        client.record("m", "a")
        eventually(lambda: not client.flush(0.2) and len(fake.requests) > 1)
    fake.answer = fake.accept
    assert run("b", settings).stats() == Stats(recorded=2, sent=2)
    offered = {batch.SerializeToString() for request in fake.requests for batch in request.batches}
    assert len(offered) == len(fake.stored) == 2


def test_failed_uploads_are_retried_in_the_background(start, fake, monkeypatch):
    monkeypatch.setattr(policy, "UPLOAD_DELAY", 0)
    monkeypatch.setattr(policy, "BACKOFF", (0.01, 0.05))
    fake.answer = lambda *call: (fake.fail if len(fake.requests) < 4 else fake.accept)(*call)
    client = start()
    client.record("m", "a")
    eventually(lambda: client.stats().sent)
    assert len(fake.requests) == 4


def test_a_lost_answer_does_not_count_twice(start, serve, sqlite):
    port = int(serve(registry_of(m=TRUTHFUL), sqlite).address.rpartition(":")[2])
    cuts = iter([True, True])
    with Proxy(port, cut=lambda: next(cuts, False)) as proxy:
        client = start(target=proxy.address)
        client.record("m", "a")
        assert client.flush(60)
    assert (proxy.cuts, stored_reports(sqlite, client.metric)) == (2, 1)


def test_waits_double_up_to_the_longest_with_jitter():
    runs = [list(itertools.islice(backoff(1, 8), 6)) for _ in range(20)]
    for waits in runs:
        assert all(n / 2 < wait <= n for wait, n in zip(waits, (1, 2, 4, 8, 8, 8), strict=True))
    assert len(set(map(tuple, runs))) > 1


@pytest.mark.parametrize(("hint", "shift"), [("600000", 601), ("9" * 40, policy.LONGEST_HINT + 1)])
def test_the_retry_hint_is_honoured_by_flush_and_later_runs(run, start, fake, clock, hint, shift):
    def busy(request, context):
        context.set_trailing_metadata([(RETRY_HINT, hint[:18])])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy")

    fake.answer = busy
    run("a")
    fake.answer = fake.accept
    client = start()
    assert not client.flush(0.3)
    assert len(fake.requests) == 1
    clock.shift = shift
    assert client.flush(60)


def test_requests_and_batches_stay_under_their_limits(start, fake):
    client = start(settings_for("oue", map(str, range(8000)), max_reports=5000))
    for _ in range(5000):  # 5 MB, which is over gRPC's limit
        client.record("m", "1")
    assert client.flush(120)
    assert len(fake.reports(client.metric)) == 5000
    assert max(request.ByteSize() for request in fake.requests) < policy.REQUEST_BYTES + 10_000


def test_a_request_too_large_for_a_proxy_is_split_and_its_largest_batch_dropped(start, fake):
    def small_only(request, context):
        if request.ByteSize() > 100:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "Received message larger than max")
        return fake.accept(request, context)

    fake.answer = small_only
    wide = settings_for("oue", map(str, range(2000)))
    client = start(registry=registry_of(m=wide, a=TRUTHFUL, b=TRUTHFUL, c=TRUTHFUL))
    for name in "mabc":
        client.record(name, "a")
    assert not client.flush(60)  # one was never acknowledged
    assert client.flush(60)
    assert client.stats() == Stats(recorded=4, sent=3, dropped=1)


@pytest.mark.parametrize("outcome", [wire.RETIRED, wire.PERIOD_OUTSIDE_WINDOW, wire.TOO_LARGE])
def test_a_batch_refused_for_good_is_dropped_and_counted(run, fake, outcome, caplog):
    fake.answer = lambda request, _: [outcome]
    assert run("ab").stats() == Stats(recorded=2, dropped=2)
    assert run("").stats() == Stats()
    assert "refused reports of 'm'" in caplog.text


def test_a_metric_that_the_collector_lacks_waits_without_blocking_others(start, serve, sqlite):
    both = registry_of(new=TRUTHFUL, m=TRUTHFUL)
    collector = serve(registry_of(m=TRUTHFUL), sqlite)
    client = start(registry=both, target=collector.address)
    client.record("new", "a")
    client.record("m", "a")
    assert not client.flush(60)
    assert client.stats() == Stats(recorded=2, sent=1, queued=1)
    collector.reload(both)
    assert client.flush(60)
    assert stored_reports(sqlite, both["new"]) == 1


@pytest.mark.parametrize("outcomes", [[], [99], [wire.OUTCOME_UNSPECIFIED], [wire.ACCEPTED] * 2])
def test_an_answer_that_makes_no_sense_keeps_the_batch(run, fake, outcomes):
    fake.answer = lambda *_: outcomes
    assert run("a").stats() == Stats(recorded=1, queued=1)


def test_a_full_outbox_drops_its_oldest_batches(start, run, fake, monkeypatch):
    monkeypatch.setattr(policy, "BATCH_BYTES", 10)
    monkeypatch.setattr(policy, "OUTBOX_BYTES", 30)
    fake.answer = fake.fail
    assert run("a" * 20 + "b" * 30, MANY).stats() == Stats(recorded=50, queued=30, dropped=20)
    fake.answer = fake.accept
    assert fake.reports(run("", MANY).metric) == [b"\1"] * 30


def test_reports_too_old_to_be_accepted_are_dropped_unsent(run, fake, clock):
    fake.answer = fake.fail
    run("ab")
    fake.requests.clear()
    clock.shift = 8 * 86_400
    assert run("").stats() == Stats(recorded=2, dropped=2)
    assert not fake.requests


def test_a_run_with_the_clock_far_behind_keeps_the_queue(run, fake, clock):
    fake.answer = fake.fail
    run("ab")
    clock.shift = -400 * 86_400
    assert run("").stats() == Stats(recorded=2, queued=2)


def test_being_offline_logs_no_warning(run, caplog):
    assert run("a", target=f"127.0.0.1:{free_port()}").stats().queued == 1
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("target", "tls"),
    [
        *[
            (loopback, False)
            for loopback in ("127.0.0.1:1", "127.9.9.9:1", "localhost:1", "[::1]:1")
        ],
        *[(other, True) for other in ("example.com:1", "127.0.0.1.example.com:1", "0.0.0.0:1")],
    ],
)
def test_tls_is_the_default_beyond_loopback(target, tls):
    assert Endpoint.of(target).tls is tls
    assert not Endpoint.of(target, insecure=True).tls


@pytest.mark.parametrize("target", ["", "host", "https://host:443", "host:99999", "a b:1", None])
def test_a_malformed_target_is_refused(target):
    with pytest.raises(InputError, match="HOST:PORT"):
        Endpoint.of(target)


def test_tls_with_a_private_ca_and_an_app_key(run, serve, sqlite, tmp_path, caplog):
    ca, stranger = trustme.CA(), trustme.CA()
    issued = ca.issue_cert("127.0.0.1")
    files = {"ca": ca.cert_pem, "stranger": stranger.cert_pem}
    for name, pem in (
        files | {"cert": issued.cert_chain_pems[0], "key": issued.private_key_pem}
    ).items():
        pem.write_to_path(tmp_path / name)
    (tmp_path / "keys").write_text("# notes\nright-key\n")
    tls = {"tls_cert": tmp_path / "cert", "tls_key": tmp_path / "key"}
    target = serve(registry_of(m=TRUTHFUL), sqlite, app_keys_file=tmp_path / "keys", **tls).address

    for wrong in (
        {"app_key": "right-key"},
        {"app_key": "right-key", "ca_file": "stranger"},
        {"app_key": "wrong-key", "ca_file": "ca"},
        {"ca_file": "ca"},
    ):
        assert run("a", target=target, **wrong).stats().sent == 0
    assert run("", target=target, ca_file="ca", app_key="right-key").stats().sent == 4
    assert "refused the app key" in caplog.text
    assert "TLS handshake" in caplog.text
    assert "-key" not in caplog.text


def test_loopback_bypasses_a_proxy(run, monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert run("a").stats().sent == 1
