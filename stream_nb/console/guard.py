"""What every request passes through: the guard, the size limit and the shape of errors."""

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_nb.console.access import Access
from stream_nb.console.predictions import BODY_BYTES
from stream_nb.console.refusal import Problem, Refusal
from stream_nb.errors import Reason, StreamNBError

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
