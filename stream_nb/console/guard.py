"""What every request passes through: who may make it, its size limit, and the shape of errors.

A model's tokens can be personal data, so even reading is guarded.
"""

import ipaddress
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Self

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import Meta, Struct
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_nb.errors import BadEvent, Reason, StreamNBError

STATUSES = {Reason.OTHER_SCOPE: 403, Reason.UNDECODABLE: 400, Reason.TOO_LARGE: 413}
TOKEN_VARIABLE = "STREAM_NB_ACCESS_TOKEN"

_HOST_HEADER = re.compile(r"(?:\[(?P<six>[\da-f:]+)\]|(?P<name>[\w.-]+))(?::\d+)?", re.IGNORECASE)
BODY_BYTES = 4_000_000
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # The browser then refuses to parse a string as HTML.
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_RAW_HEADERS = Headers(HEADERS).raw


class Problem(Struct, omit_defaults=True):
    """Why a request was refused."""

    error: str
    reason: Reason | None = None
    index: Annotated[int | None, Meta(description="The bad event's place, from 0.")] = None


class Refusal(Exception):
    def __init__(
        self, status: int, error: str, reason: Reason | None = None, index: int | None = None
    ) -> None:
        super().__init__(error)
        self.status, self.problem = status, Problem(error, reason, index)

    @classmethod
    def of(cls, bad: StreamNBError, index: int | None = None) -> Self:
        if not isinstance(bad, BadEvent):
            return cls(503, str(bad))
        where = "" if index is None else f"event {index}: "
        return cls(STATUSES.get(bad.reason, 422), f"{where}{bad}", bad.reason, index)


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


def json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def limited_body(scope: Scope, receive: Receive) -> bytes:
    """Read the body, giving up as soon as it is known to be too large."""
    parts, size = [], 0
    stated = next((int(value) for name, value in scope["headers"] if name == b"content-length"), 0)
    while max(stated, size) <= BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "the body was cut short")
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        if size <= BODY_BYTES and not message.get("more_body"):
            return b"".join(parts)
    raise Refusal(413, f"the body is over the limit, {BODY_BYTES:,} bytes", Reason.TOO_LARGE)


class Guard:
    """Plain ASGI, since Starlette's request middleware costs more than a prediction."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_RAW_HEADERS]
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            self._access.check(scope["path"], headers)
            return await self._app(scope, receive, with_headers)
        except (Refusal, StreamNBError) as error:
            return await _refuse(error)(scope, receive, with_headers)


def shape_errors(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    @app.exception_handler(StreamNBError)
    async def refused(_: Request, error: Refusal | StreamNBError) -> Response:
        return _refuse(error)

    @app.exception_handler(RequestValidationError)
    async def bad_option(_: Request, error: RequestValidationError) -> Response:
        faults = (f"`{fault['loc'][-1]}`: {fault['msg']}" for fault in error.errors())
        return json(Problem("; ".join(faults)), 422)

    @app.exception_handler(HTTPException)
    async def bad_route(_: Request, error: HTTPException) -> Response:
        response = json(Problem(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response


def _refuse(error: Refusal | StreamNBError) -> Response:
    refusal = error if isinstance(error, Refusal) else Refusal.of(error)
    response = json(refusal.problem, refusal.status)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
