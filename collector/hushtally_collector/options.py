"""A collector's settings, their checks, and the certificate and app keys that they name."""

import re
from dataclasses import dataclass
from pathlib import Path

import grpc

from hushtally_core.address import Address
from hushtally_core.endpoint import check_app_key, read_certificate
from hushtally_core.errors import InputError
from hushtally_core.secrets import read_secret

PUBLIC_RATE_LIMIT = 50.0
# A tally must be kept while its period accepts reports, or late ones would make a partial tally.
MIN_RETENTION = 8


class Certificate:
    """A certificate chain and its key. `reload` takes up a renewal without a restart."""

    def __init__(self, chain: str | Path, key: str | Path) -> None:
        self._chain, self._key = Path(chain), Path(key)
        self.reload()
        self._offered = self._current

    def reload(self) -> None:
        chain, key = read_certificate(self._chain, self._key)
        self._current = grpc.ssl_server_certificate_configuration([(key, chain)])

    def credentials(self) -> grpc.ServerCredentials:
        def renewed() -> grpc.ServerCertificateConfiguration | None:
            changed, self._offered = self._offered is not self._current, self._current
            return self._offered if changed else None

        return grpc.dynamic_ssl_server_credentials(self._current, renewed)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field means the same as the flag of `hushtally serve` with that name."""

    listen: str = "127.0.0.1:50051"
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    insecure: bool = False
    app_keys_file: str | Path | None = None
    rate_limit: float | None = None
    retention: int | None = None
    aggregate: bool = True

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key.")
        if not (self.address.is_loopback or self.tls_cert or self.insecure):
            raise InputError(
                f"{self.listen} can be reached from other machines, so it needs TLS. Give"
                " --tls-cert and --tls-key, or --insecure if a proxy in front provides TLS."
            )
        check_retention(self.retention)

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)

    @property
    def calls_per_second(self) -> float:
        """Each sender's limit, or 0 for none. Behind a proxy, all devices look like one sender."""
        if self.rate_limit is not None:
            return self.rate_limit
        return PUBLIC_RATE_LIMIT if self.tls_cert and not self.address.is_loopback else 0

    def read_certificate(self) -> Certificate | None:
        return Certificate(self.tls_cert, self.tls_key) if self.tls_cert and self.tls_key else None

    def read_app_keys(self) -> list[str]:
        text = read_secret("HUSHTALLY_APP_KEYS", self.app_keys_file)
        if text is None:
            return []
        keys = re.sub(r"(?m)^\s*#.*$", "", text).replace(",", " ").split()
        if not keys:  # otherwise, emptying the file would open the collector to everyone
            raise InputError("The list of app keys is empty. Add a key, or remove the setting.")
        for key in keys:
            check_app_key(key)
        return keys


def check_retention(days: int | None) -> None:
    if days is not None and days < MIN_RETENTION:
        raise InputError(
            f"--retention must be at least {MIN_RETENTION} days: reports can arrive 7 days late."
        )
