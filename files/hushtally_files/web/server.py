"""Runs a site until it is told to stop."""

import logging
import signal
import sys
from collections.abc import Callable

import waitress
from flask import Flask

from hushtally_collector.listener import free_address
from hushtally_core.address import Address


def run(app: Flask, listen: Address, ready: Callable[[Address], None]) -> None:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    address, most = free_address(listen), app.config["MAX_CONTENT_LENGTH"] or 1024
    server = waitress.create_server(app, listen=str(address), ident="", max_request_body_size=most)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # waitress then ends as on Ctrl-C
    ready(address)
    server.run()
