"""Runs the dashboard until it is told to stop."""

import logging
import signal
import sys
from collections.abc import Callable

import waitress

from hushtally.address import Address
from hushtally_analysis.pages.access import check_token
from hushtally_analysis.pages.dashboard import create_app
from hushtally_collector import open_store
from hushtally_collector.listener import free_address


def serve_dashboard(
    location: str, listen: Address, token: str | None, ready: Callable[[Address], None]
) -> None:
    check_token(listen, token)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with open_store(location) as store:
        address = free_address(listen)
        server = waitress.create_server(
            create_app(store, token), listen=str(address), ident="", max_request_body_size=1024
        )
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # waitress then ends as on Ctrl-C
        ready(address)
        server.run()
