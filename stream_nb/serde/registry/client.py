"""The registry's HTTP API, and what each of its failures means for a worker."""

import time
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec
from msgspec import Struct

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.oauth import is_passing
from stream_nb.serde.registry.settings import TIMEOUT_SECONDS, Settings
from stream_nb.tls import is_tls_refusal

T = TypeVar("T")

LAG_SECONDS = 3  # for a new schema to reach every node of the registry
RECHECK_SECONDS = 60
_NO_SUCH_SCHEMA = 40403  # Apicurio says only 404, as it does for a wrong path.
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"


class Reference(Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(Struct, rename="camel", omit_defaults=True):
    schema: str
    schema_type: str | None = None  # None is Avro.
    references: Sequence[Reference] | None = None


class _Registered(Struct):
    id: int


class _Refusal(Struct):
    error_code: int
    message: str = ""


class _NotFound(Exception):
    """The registry itself, and not a proxy before it, answered 404. This holds its own code."""


class Registry:
    """Any call may raise `Unavailable`, or `StreamNBError` if the settings are wrong."""

    def __init__(self, url: str | None, config: Path | None = None) -> None:
        self._settings = Settings.load(url, config)
        self.name = f"the schema registry at {self._settings.url}"
        self._has_answered = False
        self._first_miss = -float("inf")

    def schema(self, id: int | UUID) -> Schema | None:
        """Give None if the registry has schemas, but not this one."""
        path = f"schemas/{'guids' if isinstance(id, UUID) else 'ids'}/{id}"
        try:
            return self._call(path, Schema)
        except _NotFound as missing:
            self._confirm_miss(id, *missing.args)
            return None

    def imports(self, schema: Schema) -> dict[str, Schema]:
        """Follow references to any depth. Each schema comes after those that it refers to."""
        found: dict[str, Schema] = {}
        seen: set[str] = set()

        def follow(referrer: Schema) -> None:
            for reference in referrer.references or ():
                if reference.name not in seen:
                    seen.add(reference.name)
                    follow(imported := self._version(reference))
                    found[reference.name] = imported

        follow(schema)
        return found

    def register(self, subject: str, schema: Schema) -> int:
        """Give the id of a schema. Looking it up first needs no right to write."""
        path = f"subjects/{quote(subject, safe='')}"
        for attempt in (path, f"{path}/versions"):
            try:
                return self._call(attempt, _Registered, schema).id
            except _NotFound:
                continue
        raise StreamNBError(f"{self.name} did not register a schema for {subject}")

    def _version(self, reference: Reference) -> Schema:
        path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
        try:
            return self._call(f"{path}?deleted=true", Schema)
        except _NotFound:
            raise Unavailable(f"{self.name} lacks {path}, which a schema refers to") from None

    def _confirm_miss(self, id: int | UUID, code: int) -> None:
        """Rule out a wrong URL, and wait for a registry that is empty or that lags."""
        try:
            is_empty = self._call("subjects?limit=1", list) == []
        except (_NotFound, StreamNBError) as error:  # Listing takes a right of its own.
            if code != _NO_SUCH_SCHEMA and isinstance(error, _NotFound | Unavailable):
                raise error if isinstance(error, Unavailable) else self._not_a_registry() from None
            is_empty = False
        if is_empty:
            raise Unavailable(f"{self.name} holds no schemas at all; restore it, or check the URL")
        now = time.monotonic()
        if now - self._first_miss > RECHECK_SECONDS:  # So junk ids share one wait a minute.
            self._first_miss = now
        if now - self._first_miss < LAG_SECONDS:
            raise Unavailable(f"{self.name} does not have schema {id} yet")

    def _call(self, path: str, answer: type[T], body: Schema | None = None) -> T:
        request = Request(
            f"{self._settings.url}/{path}",
            msgspec.json.encode(body) if body else None,
            {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE},
        )
        for name, value in self._settings.headers().items():
            request.add_unredirected_header(name, value)
        try:
            try:
                with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._settings.tls) as reply:
                    result = msgspec.json.decode(reply.read(), type=answer)
            except HTTPError as error:
                with error:
                    raise self._refusal(path, error.code, error.read()) from None
        except (OSError, HTTPException) as error:
            raise self._failure(error.reason if isinstance(error, URLError) else error) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._not_a_registry() from None
        self._has_answered = True
        return result

    def _refusal(self, path: str, status: int, body: bytes) -> Exception:
        if status in (401, 403):
            return StreamNBError(
                f"{self.name} refused the login for {path} (HTTP {status}); "
                "give it in the URL, or in --schema-registry-config"
            )
        if is_passing(status):
            return Unavailable(f"{self.name} is unavailable: HTTP {status}")
        refusal = msgspec.json.decode(body, type=_Refusal)
        if status == 404:
            return _NotFound(refusal.error_code)
        return StreamNBError(f"{self.name} refused {path}: {refusal.message[:500]}")

    def _failure(self, cause: object) -> StreamNBError:
        if is_tls_refusal(cause):
            return StreamNBError(f"TLS with {self.name} failed: {cause}")
        return Unavailable(f"{self.name} is unavailable: {cause}")

    def _not_a_registry(self) -> StreamNBError:
        """If the URL has worked before, a proxy has lost its registry, and waiting may help."""
        kind = Unavailable if self._has_answered else StreamNBError
        return kind(
            f"{self.name} does not answer as a Confluent-compatible registry; "
            "check the URL, which for Apicurio ends in /apis/ccompat/ and a version"
        )
