"""Checks that a port is free, and loads the TLS certificate for it."""

import errno
import socket
import ssl
import sys
from pathlib import Path

import grpc

from hushtally_core.address import Address
from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.textfile import read_text


def free_address(address: Address, flag: str = "--listen") -> Address:
    """`address`, with a port of 0 replaced by a free one. Raises if anything listens there.

    gRPC's own check is not enough. It does not say why binding failed, it succeeds if just one of
    a host name's addresses is free, and with several workers it shares the port with anyone.
    """
    try:
        found = socket.getaddrinfo(address.host.strip("[]"), address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"{address.host} is not a known host. Check {flag}.") from None
    port, failure, bound = address.port, None, False
    for family, kind, _, _, place in found:
        try:
            with socket.socket(family, kind) as probe:
                if sys.platform != "win32":  # ignore connections that linger from an earlier run
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((place[0], port, *place[2:]))
                port, bound = probe.getsockname()[1], True
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise HushtallyError(
                    f"{address} is already in use. Stop what listens there, or change {flag}."
                ) from None
            failure = error.strerror
    if not bound:
        raise HushtallyError(f"Cannot listen on {address}: {failure}. Change {flag}.")
    return Address(address.host, port)


class Certificate:
    """A certificate chain and its key. `reload` takes up a renewal without a restart."""

    def __init__(self, chain: str | Path, key: str | Path) -> None:
        self._chain, self._key = Path(chain), Path(key)
        self._current = self._offered = self._read()

    def reload(self) -> None:
        self._current = self._read()

    def credentials(self) -> grpc.ServerCredentials:
        def renewed() -> grpc.ServerCertificateConfiguration | None:
            changed, self._offered = self._offered is not self._current, self._current
            return self._offered if changed else None

        return grpc.dynamic_ssl_server_credentials(self._current, renewed)  # type: ignore[arg-type]

    def _read(self) -> grpc.ServerCertificateConfiguration:
        pair = (read_text(self._key).encode(), read_text(self._chain).encode())
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self._chain, self._key, b"")
        except OSError:
            raise InputError(
                f"{self._chain} and {self._key} are not a certificate and its key."
                " Give both in PEM form, and the key without a passphrase."
            ) from None
        return grpc.ssl_server_certificate_configuration([pair])
