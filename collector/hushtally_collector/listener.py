"""The TLS certificate of the collector's public port."""

from pathlib import Path

import grpc

from hushtally_core.endpoint import read_certificate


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
        chain, key = read_certificate(self._chain, self._key)
        return grpc.ssl_server_certificate_configuration([(key, chain)])
