"""How servers are verified, and faults that the client would report as a lost connection."""

import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from stream_nb.errors import StreamNBError
from stream_nb.store.redis.faults import tls_refusal

PROBE_SECONDS = 2

# Python 3.13 turned these on by default. librdkafka has neither, and a certificate that passes for
# Kafka must pass for Redis, on any Python.
POLICY = {"ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT, ssl.VERIFY_X509_PARTIAL_CHAIN]}


def check_files(options: Mapping[str, Any]) -> None:
    if options["ssl"]:
        _context(options)


def explain_silence(host: tuple[str, int], options: Mapping[str, Any], address: str) -> None:
    """Raise if TLS is why a server hung up or kept quiet. No credentials are sent."""
    if options["ssl"] and _answers_in_the_clear(host):
        raise StreamNBError(f"Redis at {address} does not use TLS; write redis, not rediss")
    try:
        with (
            socket.create_connection(host, PROBE_SECONDS) as plain,
            _context(options).wrap_socket(plain, server_hostname=host[0]) as secured,
        ):
            if not options["ssl"]:
                raise StreamNBError(f"Redis at {address} requires TLS; write rediss, not redis")
            secured.recv(1)  # A server refuses a client's certificate after the handshake.
    except OSError as error:
        if options["ssl"] and (why := tls_refusal(error)):
            raise StreamNBError(f"TLS with Redis at {address} failed: {why}") from None


def _answers_in_the_clear(host: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(host, PROBE_SECONDS) as plain:
        plain.sendall(b"PING\r\n")
        return plain.recv(1) in (b"+", b"-")
    return False


def _context(options: Mapping[str, Any]) -> ssl.SSLContext:
    """Load the URL's files. This context carries no data, so verifying is left to the client."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        if authority := options.get("ssl_ca_certs"):
            context.load_verify_locations(authority)
    except (OSError, ValueError) as error:
        raise StreamNBError(f"cannot load the URL's ssl_ca_certs: {error}") from None
    certificate, key = options.get("ssl_certfile", ""), options.get("ssl_keyfile")
    try:
        if certificate or key:
            context.load_cert_chain(certificate, key, options.get("ssl_password", ""))
    except (OSError, ValueError) as error:
        problem = f"cannot load the URL's ssl_certfile and ssl_keyfile: {error}"
        raise StreamNBError(problem) from None
    return context
