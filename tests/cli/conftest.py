import logging
import signal

import pytest


@pytest.fixture(autouse=True)
def _restore_what_serve_takes_over():
    handlers = {n: signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    logs = logging.root.handlers[:]
    yield
    logging.root.handlers[:] = logs
    for number, handler in handlers.items():
        signal.signal(number, handler)
