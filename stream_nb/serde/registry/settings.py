"""How to reach a registry and log in, under the names that Confluent's clients use."""

import ssl
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from stream_nb import oauth, properties
from stream_nb.errors import StreamNBError
from stream_nb.tls import trusting

VARIABLE_PREFIX = "STREAM_NB_SCHEMA_REGISTRY__"

TIMEOUT_SECONDS = 5

_ISSUER = "bearer.auth.issuer.endpoint.url"
_ROUTING_HEADERS = {
    "bearer.auth.logical.cluster": "target-sr-cluster",
    "bearer.auth.identity.pool.id": "Confluent-Identity-Pool-Id",
}
_NAMES = {
    *("url", "basic.auth.user.info", "bearer.auth.token", *_ROUTING_HEADERS),
    *(_ISSUER, "bearer.auth.client.id", "bearer.auth.client.secret", "bearer.auth.scope"),
    *("ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.key.password"),
    *("basic.auth.credentials.source", "bearer.auth.credentials.source"),  # implied by the others
}


@dataclass(frozen=True)
class Settings:
    url: str  # with no login in it
    tls: ssl.SSLContext
    _headers: dict[str, str] = field(repr=False)
    _tokens: oauth.Tokens | None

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
            headers["Authorization"] = oauth.basic(login)
        elif token := values.get("bearer.auth.token"):
            headers["Authorization"] = f"Bearer {token}"
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise StreamNBError(
                "the schema registry's bearer.auth settings must be printable ASCII"
            )
        if url.startswith("http:") and any(name.startswith("ssl.") for name in values):
            raise StreamNBError(f"there are TLS settings for {url}; write https, not http")
        tokens = oauth.Tokens(partial(_token, values)) if _ISSUER in values else None
        return cls(url, _tls(values), headers, tokens)

    def headers(self) -> dict[str, str]:
        """Give those that log in. This may have to fetch a token."""
        if self._tokens:
            return self._headers | {"Authorization": f"Bearer {self._tokens.current().text}"}
        return self._headers


def _token(values: dict[str, str]) -> oauth.Token:
    tls = trusting(values.get("ssl.ca.location"))
    tls.load_default_certs()  # The provider may be a public one, where the registry is not.
    login = ":".join(values.get(f"bearer.auth.client.{part}", "") for part in ("id", "secret"))
    scope = values.get("bearer.auth.scope")
    try:
        return oauth.client_token(values[_ISSUER], login, scope, tls, TIMEOUT_SECONDS)
    except StreamNBError as error:
        problem = f"no token for the schema registry came from {_ISSUER}: {error}"
        raise type(error)(problem) from None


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
    try:
        context = trusting(values.get("ssl.ca.location"))
        if certificate := values.get("ssl.certificate.location"):
            key, password = values.get("ssl.key.location"), values.get("ssl.key.password", "")
            context.load_cert_chain(certificate, key, password)
    except OSError as error:
        raise StreamNBError(f"cannot load the schema registry's ssl.* files: {error}") from None
    return context
