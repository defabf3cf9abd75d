"""How to reach a registry and log in, under the names that Confluent's clients use."""

import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from stream_nb import properties
from stream_nb.errors import StreamNBError

VARIABLE_PREFIX = "STREAM_NB_SCHEMA_REGISTRY__"

_ROUTING_HEADERS = {
    "bearer.auth.logical.cluster": "target-sr-cluster",
    "bearer.auth.identity.pool.id": "Confluent-Identity-Pool-Id",
}
_NAMES = {
    *("url", "basic.auth.user.info", "bearer.auth.token", *_ROUTING_HEADERS),
    *("ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.key.password"),
    *("basic.auth.credentials.source", "bearer.auth.credentials.source"),  # implied by the others
}


@dataclass(frozen=True)
class Settings:
    url: str  # with no login in it
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext | None

    @classmethod
    def load(cls, url: str | None, path: Path | None) -> Self:
        """Lay `STREAM_NB_SCHEMA_REGISTRY__*` variables over the file, and the URL over both."""
        given = [
            *(properties.from_file(path, "schema registry") if path else ()),
            *properties.from_environment(VARIABLE_PREFIX),
        ]
        values = {name.removeprefix("schema.registry."): value for name, value in given}
        if unknown := sorted(values.keys() - _NAMES):
            raise StreamNBError(
                f"{unknown[0]} is not a schema registry setting; they are "
                + ", ".join(sorted(_NAMES))
            )
        url, login = _split(url or values.get("url", ""))
        headers = {
            _ROUTING_HEADERS[name]: values[name] for name in values.keys() & _ROUTING_HEADERS
        }
        if login := login or values.get("basic.auth.user.info", ""):
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        elif token := values.get("bearer.auth.token"):
            headers["Authorization"] = f"Bearer {token}"
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise StreamNBError(
                "the schema registry's bearer.auth settings must be printable ASCII"
            )
        if url.startswith("https"):
            return cls(url, headers, _tls(values))
        if any(name.startswith("ssl.") for name in values):
            raise StreamNBError(f"there are TLS settings for {url}; write https, not http")
        return cls(url, headers, None)


def _split(url: str) -> tuple[str, str]:
    """Take `user:password` out of a URL."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.query or parts.fragment or "@" in parts.path or "," in parts.netloc:
        raise StreamNBError(
            "--schema-registry must be one URL such as https://user:password@host:8081, "
            "with any / ? # or , in the password percent-encoded"
        )
    login, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}", unquote(login)


def _tls(values: dict[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if authority := values.get("ssl.ca.location"):
            context.load_verify_locations(authority)
        else:
            context.load_default_certs()
        if certificate := values.get("ssl.certificate.location"):
            key, password = values.get("ssl.key.location"), values.get("ssl.key.password", "")
            context.load_cert_chain(certificate, key, password)
    except OSError as error:
        raise StreamNBError(f"cannot load the schema registry's ssl.* files: {error}") from None
    return context
