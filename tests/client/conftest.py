from contextlib import ExitStack

import pytest

import hushtally
from tests.rigs.registries import TRUTHFUL, registry_of


@pytest.fixture
def start(tmp_path, fake, store_clock):
    """start(settings, **options) makes a Client with one metric, m, on the folder `state`."""
    with ExitStack() as stack:

        def make(settings=TRUTHFUL, *, registry=None, target=fake.address, **options):
            registry = registry or registry_of(m=settings)
            options = {"state_dir": tmp_path / "state", "close_timeout": 60} | options
            options.setdefault("clock", store_clock)
            client = hushtally.Client(registry, target, **options)
            client.metric = registry["m"]
            stack.callback(client.close, 1)
            return client

        yield make


@pytest.fixture
def run(start):
    """One whole run of an app that records `values`. Returns the closed client."""

    def one_run(values, settings=TRUTHFUL, **options):
        with start(settings, **options) as client:
            for value in values:
                client.record("m", value)
        return client

    return one_run
