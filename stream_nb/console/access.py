"""Who may read and teach the model. Its tokens can be personal data."""

import ipaddress
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from stream_nb.console.refusal import Refusal
from stream_nb.errors import StreamNBError

TOKEN_VARIABLE = "STREAM_NB_ACCESS_TOKEN"

_HOST_HEADER = re.compile(r"(?:\[(?P<six>[\da-f:]+)\]|(?P<name>[\w.-]+))(?::\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    """With a token, whoever has it. Without one, this machine, by a loopback name.

    A web page elsewhere can point its own name at 127.0.0.1, and the Host header gives that away.
    A token stops such a page as well, so with one any name will do, as a proxy needs.
    """

    host: str
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise StreamNBError(
                f"{self.host!r} is not a loopback address, and a model's tokens can be personal "
                f"data; set {TOKEN_VARIABLE} or --access-token-file to serve there"
            )
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise StreamNBError("the access token must be visible ASCII, with no spaces")

    def check(self, path: str, headers: Mapping[str, str]) -> None:
        """Raise `Refusal` unless the request may go on. Header names are in lower case."""
        if self.token is None and not is_loopback(_host_name(headers.get("host", ""))):
            raise Refusal(403, "with no access token, the Host must be localhost or 127.0.0.1")
        if path in ("/", "/healthz") or path.startswith("/static/"):
            return  # These hold nothing of the model.
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "pages of other sites may not call this server")
        if self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = secrets.compare_digest(given.strip().encode(), self.token.encode())
            if not (matches and scheme.lower() == "bearer"):
                raise Refusal(401, "send the access token as `Authorization: Bearer TOKEN`")

    def check_write(self, headers: Mapping[str, str]) -> None:
        """Also keep out another site's page in a browser that sends no `Sec-Fetch-Site`.

        Such a page cannot send a token or JSON without asking first, which this server refuses.
        """
        origin = headers.get("origin", "").partition("://")[2].lower()
        is_ours = headers.get("sec-fetch-site") == "same-origin" or self.token is not None
        if "origin" in headers and not (is_ours or origin == headers.get("host", "").lower()):
            raise Refusal(403, "pages of other sites may not call this server")
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refusal(415, "send `Content-Type: application/json`")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Judge by the spelling alone, since what a name resolves to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_name(header: str) -> str:
    match = _HOST_HEADER.fullmatch(header)
    return match["six"] or match["name"] if match else ""
