"""Who may read the dashboard."""

import hmac
import re

from flask import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from hushtally.address import Address
from hushtally.errors import InputError

LEAST_TOKEN = 16
_MAKE_ONE = "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"


def check_token(address: Address, token: str | None) -> None:
    if token is None and not address.is_loopback:
        raise InputError(
            f"Beyond loopback, as on {address}, the dashboard needs a token. Put one in"
            f" HUSHTALLY_DASHBOARD_TOKEN, or in a file given by --token-file. {_MAKE_ONE}"
        )
    if token is not None and not re.fullmatch(rf"[!-~]{{{LEAST_TOKEN},}}", token):
        raise InputError(
            f"The token must have at least {LEAST_TOKEN} ASCII characters, and no spaces."
            f" {_MAKE_ONE}"
        )


def admit(request: Request, token: str | None) -> None:
    # Another site could not read the answer, but could keep the dashboard busy. A link is fine.
    site, into = (request.headers.get(f"Sec-Fetch-{name}") for name in ("Site", "Dest"))
    if site in ("cross-site", "same-site") and into != "document":
        raise Forbidden("Other sites may only link to the dashboard.")
    if token is None:
        # Another site could point a name of its own at 127.0.0.1, and read through the browser.
        if Address(re.sub(r":\d+$", "", request.host), 0).is_loopback:
            return
        raise Forbidden("Open the dashboard as 127.0.0.1 or localhost, or start it with a token.")
    given = request.authorization
    offered = given and (given.password if given.type == "basic" else given.token)
    if not (offered and hmac.compare_digest(offered.encode(), token.encode())):
        raise Unauthorized(
            "This needs the dashboard's token: as the password, with any user name, or in the"
            " header Authorization: Bearer TOKEN."
        )
