"""Where the collector is, and how to be let in."""

import re
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from hushtally_core.address import Address
from hushtally_core.errors import InputError
from hushtally_core.textfile import read_text


@dataclass(frozen=True)
class Endpoint:
    address: Address
    tls: bool
    ca: bytes | None = field(repr=False)
    app_key: str | None = field(repr=False)

    @classmethod
    def of(
        cls,
        target: str,
        *,
        ca_file: str | PathLike[str] | None = None,
        app_key: str | None = None,
        insecure: bool = False,
    ) -> "Endpoint":
        """TLS is used unless `insecure`, or the target is loopback and has no `ca_file`."""
        address, ca = Address.parse(target), None
        if ca_file is not None:
            if insecure:
                raise InputError("A CA file is for TLS, and insecure turns TLS off. Give only one.")
            ca = read_text(Path(ca_file)).encode()
            if b"-----BEGIN CERTIFICATE-----" not in ca:
                raise InputError(f"{ca_file} holds no certificate. Give the CA's, in PEM form.")
        if app_key is not None:
            check_app_key(app_key)
        return cls(address, not insecure and (bool(ca) or not address.is_loopback), ca, app_key)


def check_app_key(key: str) -> None:
    if not isinstance(key, str) or not re.fullmatch(r"[!-~]{1,256}", key):
        raise InputError("An app key must be 1 to 256 printable ASCII characters, with no spaces.")
