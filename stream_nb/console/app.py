"""The routes and their server. Those under `/api` serve the page, and may change with it."""

import logging
import os
import socket
from functools import partial
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_nb import limits
from stream_nb.api.model import LiveModel
from stream_nb.console import fence, predictions
from stream_nb.console.drift import DriftPoller
from stream_nb.console.guard import (
    Access,
    Guard,
    Problem,
    Refusal,
    json,
    limited_body,
    shape_errors,
)
from stream_nb.console.inspection import HighlightCache, Inspection, class_named, counts_of
from stream_nb.console.status import StatusPoller
from stream_nb.console.teaching import Answer, Teaching
from stream_nb.errors import NoModel, StreamNBError
from stream_nb.workers.loop import stop_on_signals

STATIC = Path(__file__).with_name("static")
QUICK_BYTES = 32_000  # A body this small is answered in less time than a thread would take.
CLOSING_SECONDS = 5
# Uvicorn says these of every request that offers HTTP/2, and then serves it as it should.
UPGRADE_WARNINGS = ("Unsupported upgrade request", "No supported WebSocket library")


async def _body(request: Request) -> bytes:
    return await limited_body(request.scope, request.receive)


Body = Annotated[bytes, Depends(_body)]
Token = Annotated[str, Query(max_length=2 * limits.TOKEN_LENGTH + 1)]  # a pair at its longest


def create_app(
    model: LiveModel,
    poller: StatusPoller,
    access: Access,
    teaching: Teaching | None = None,
    scorers: DriftPoller | None = None,
    pinned: str | None = None,
) -> ASGIApp:
    """`POST /predict` is answered ahead of FastAPI, whose routing costs more than a prediction."""
    others = _other_routes(model, poller, access, teaching, scorers, pinned)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/predict":
            return await others(scope, receive, send)
        if scope["method"] != "POST":
            response = json(Problem("Method Not Allowed"), 405)
            response.headers["Allow"] = "POST"
            return await response(scope, receive, send)
        options = predictions.options_of(scope["query_string"])
        body = await limited_body(scope, receive)
        answer = partial(predictions.predict, model, body, options, pinned)
        made = answer() if _is_quick(model, body) else await run_in_threadpool(answer)
        return await Response(made, media_type="application/json")(scope, receive, send)

    return Guard(app, access)


def _is_quick(model: LiveModel, body: bytes) -> bool:
    """Tell whether a request may hold up the event loop. An encoder is slow on any text."""
    replica = model.replica
    has_encoder = replica is not None and not replica.spec.is_repeatable
    return len(body) <= QUICK_BYTES and not has_encoder


def _other_routes(
    model: LiveModel,
    poller: StatusPoller,
    access: Access,
    teaching: Teaching | None,
    scorers: DriftPoller | None,
    pinned: str | None,
) -> FastAPI:
    """Routes that may take long are plain functions, which FastAPI runs in threads."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    shape_errors(app)
    ranked = HighlightCache(model)
    described = predictions.openapi(needs_token=access.token is not None)

    async def chosen(scope: str = "") -> str | None:
        return fence.chosen(pinned, scope)

    tenant = Depends(chosen)

    @app.get("/healthz", response_class=PlainTextResponse)
    def health() -> str:
        with model.held():
            return "ok\n"

    @app.get("/openapi.json")
    async def description() -> Response:
        return json(described)

    @app.get("/api/status")
    async def status(scope: str | None = tenant) -> Response:
        status = await run_in_threadpool(poller.status, scope) if scope else poller.status()
        status.is_pinned, status.has_scorers = bool(pinned), bool(scorers and not scope)
        if teaching:
            channel = teaching.channel
            status.review_topic, status.labels_topic = channel.review, channel.labels
            status.is_local = channel.is_local
        return json(status)

    if teaching:

        @app.get("/api/review")
        def review(scope: str | None = tenant) -> Response:
            return json(teaching.review(scope))

    @app.post("/api/labels")
    def teach(request: Request, body: Body, scope: str | None = tenant) -> Response:
        if not (teaching and teaching.channel.labels):
            raise Refusal(403, "this console is read-only; start `serve` with --labels-topic")
        access.check_write(request.headers)
        return json(teaching.teach(Answer.read(body), scope))

    if scorers:

        @app.get("/api/drift")
        def drift(scope: str | None = tenant) -> Response:
            with model.held() as predictor:
                if scope or predictor.spec.scope:
                    raise Refusal(404, "the scorers' metrics do not tell tenants apart")
            return json(scorers.drift())

    @app.post("/api/inspection")
    def inspection(body: Body, scope: str | None = tenant) -> Response:
        with fence.held(model, scope) as predictor:
            if predictor.absent:
                raise NoModel(predictor.absent)
            return json(Inspection.of(predictor, body, scope))

    @app.get("/api/class")
    def typed_class(name: Token, scope: str | None = tenant) -> Response:
        return json(class_named(model, name, scope))

    @app.get("/api/highlights")
    def highlights(scope: str | None = tenant) -> Response:
        return json(ranked.current(scope))

    @app.get("/api/counts")
    def counts(token: Token, scope: str | None = tenant) -> Response:
        return json(counts_of(model, token, scope))

    @app.get("/")
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise StreamNBError(f"cannot listen on {host}:{port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,  # A look-up's address holds a token of the model.
        server_header=False,
        http="h11",  # httptools drops the body of a request that offers HTTP/2, as Java's do.
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=CLOSING_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: not record.getMessage().startswith(UPGRADE_WARNINGS)
    )
    with stop_on_signals():  # Uvicorn closes, then raises the signal again; this takes it.
        uvicorn.Server(config).run([listener])
