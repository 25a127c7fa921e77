"""Who may read the dashboard."""

import hmac
import re

from flask import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from hushtally_core.address import Address
from hushtally_core.errors import InputError

MIN_TOKEN_LENGTH = 16
HOW = "as the password, with any user name, or in the header Authorization: Bearer TOKEN."
_MAKE_ONE = "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"


def check_token(address: Address, token: str | None) -> None:
    if token is None and not address.is_loopback:
        raise InputError(
            f"Beyond loopback, as on {address}, the dashboard needs a token. Put one in"
            f" HUSHTALLY_DASHBOARD_TOKEN, or in a file given by --token-file. {_MAKE_ONE}"
        )
    if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
        raise InputError(
            f"The token must have at least {MIN_TOKEN_LENGTH} ASCII characters, and no spaces."
            f" {_MAKE_ONE}"
        )


def refuse_other_sites(request: Request) -> None:
    """Refuses cross-site requests except links. They cannot read the response, but cause work."""
    site, into = (request.headers.get(f"Sec-Fetch-{name}") for name in ("Site", "Dest"))
    if site in ("cross-site", "same-site") and into != "document":
        raise Forbidden("Other sites may only link to this one.")


def offered_token(request: Request) -> str | None:
    given = request.authorization
    return (given.password if given.type == "basic" else given.token) if given else None


def admit(request: Request, token: str | None) -> None:
    """Raises unless the request has the token or, if there is none, names a loopback host."""
    refuse_other_sites(request)
    if token is None:
        # Checking the host stops DNS rebinding, in which another site points its name at 127.0.0.1.
        if Address(re.sub(r":\d+$", "", request.host), 0).is_loopback:
            return
        raise Forbidden("Open the dashboard as 127.0.0.1 or localhost, or start it with a token.")
    if not hmac.compare_digest((offered_token(request) or "").encode(), token.encode()):
        raise Unauthorized(f"This needs the dashboard's token: {HOW}")
