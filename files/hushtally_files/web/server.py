"""Serves a Flask app with waitress until the process is interrupted or terminated."""

import errno
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable

import waitress
from flask import Flask

from hushtally_core.address import Address
from hushtally_core.errors import HushtallyError, InputError


def run(app: Flask, listen: Address, ready: Callable[[Address], None]) -> None:
    """Calls `ready` with the address once the server listens. Port 0 stands for any free port."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    sockets, max_body = _bind(listen), app.config["MAX_CONTENT_LENGTH"] or 1024
    server = waitress.create_server(app, sockets=sockets, ident="", max_request_body_size=max_body)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # waitress then stops as on Ctrl-C.
    ready(Address(listen.host, sockets[0].getsockname()[1]))
    server.run()


def _bind(listen: Address) -> list[socket.socket]:
    """A socket for each IP address of the host, all on one port.

    Left to itself, waitress would pick a port for each address, and share a busy port on Windows.
    """
    sockets, port = [], listen.port
    try:
        found = socket.getaddrinfo(listen.host.strip("[]"), port, type=socket.SOCK_STREAM)
        for family, *_, (host, *_) in set(found):
            sockets.append(socket.create_server((host, port), family=family))
            port = sockets[0].getsockname()[1]
    except (socket.gaierror, UnicodeError):
        raise InputError(f"{listen.host} is not a known host. Check --listen.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise HushtallyError(
                f"{listen} is already in use. Stop what listens there, or change --listen."
            ) from None
        reason = os.strerror(error.errno or 0)
        raise HushtallyError(f"Cannot listen on {listen}: {reason}. Change --listen.") from None
    return sockets
