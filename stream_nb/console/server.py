"""Listen on a port, and serve until signalled."""

import logging
import os
import socket

import uvicorn
from starlette.types import ASGIApp

from stream_nb.errors import StreamNBError
from stream_nb.workers.loop import stop_on_signals

CLOSING_SECONDS = 5
# Uvicorn says these of every request that offers HTTP/2, and then serves it as it should.
UPGRADE_WARNINGS = ("Unsupported upgrade request", "No supported WebSocket library")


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
