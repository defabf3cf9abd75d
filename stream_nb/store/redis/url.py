"""Read a Redis URL. Any part of a malformed one may be a password, so no error quotes it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote, unquote_to_bytes

import msgspec
from msgspec import Meta, Struct

from stream_nb.errors import StreamNBError

PORT, SENTINEL_PORT = 6379, 26379
SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel", "unix")

Seconds = Annotated[float, Meta(gt=0, le=3600)]


class Query(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What may follow the `?`. All but the Sentinels' credentials are named as in redis-py."""

    db: Annotated[int, Meta(ge=0)] | None = None
    username: str | None = None
    password: str | None = None
    sentinel_username: str | None = None
    sentinel_password: str | None = None
    socket_timeout: Seconds | None = None
    socket_connect_timeout: Seconds | None = None
    ssl_ca_certs: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None
    ssl_cert_reqs: Literal["required", "none"] | None = None
    ssl_check_hostname: bool | None = None


@dataclass(frozen=True)
class Location:
    address: str  # for messages
    hosts: list[tuple[str, int]]  # none for a Unix socket
    service: str | None  # the master's name, if the hosts are Sentinels
    options: dict[str, Any] = field(repr=False)  # for the client
    sentinel_login: dict[str, Any] = field(repr=False)


def parse(url: str) -> Location:
    """Credentials end at the last `@`, so a password needs no escapes other than `%25` for `%`."""
    scheme, _, rest = url.strip().partition("://")
    if (scheme := scheme.lower()) not in SCHEMES:
        raise _invalid(f"it must start with one of {', '.join(f'{s}://' for s in SCHEMES)}")
    credentials, _, rest = rest.rpartition("@")
    if re.search(r"\?\w+=", credentials):
        raise _invalid("write `?` in a password as %3F, and `@` in an option as %40")
    rest, _, query = rest.partition("?")
    options = _options(query, tls=scheme.startswith("rediss"))
    _add_login(options, credentials)
    sentinel_login = {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None) or _secret("SENTINEL_PASSWORD"),
    }
    if scheme == "unix":
        return Location(rest, [], None, options | {"unix_socket_path": unquote(rest)}, {})

    authority, _, path = rest.partition("/")
    service = None
    if scheme.endswith("+sentinel"):
        service, _, path = map(unquote, path.partition("/"))
        if not service:
            raise _invalid("the Sentinels must be followed by /<the master's name>")
    elif "," in authority:
        raise _invalid("only Sentinels come as a list; for a Cluster, name any one node")
    if not re.fullmatch(r"[0-9]{0,9}/?", path):
        raise _invalid("the database must be a number")
    options.setdefault("db", int(path.rstrip("/") or 0))
    hosts = [_host(text, SENTINEL_PORT if service else PORT) for text in authority.split(",")]
    address = ",".join(f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in hosts)
    if service:
        address += f"/{service}"
    return Location(address, hosts, service, options, sentinel_login)


def _host(text: str, usual_port: int) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[\w:.%]+\]|(?:[\w-]{1,63}\.?)*+)(?::(\d{1,5}))?", text, re.ASCII)
    if not match or not 0 < (port := int(match[2] or usual_port)) < 65536:
        raise _invalid("expected [user:password@]host[:port]")
    return match[1].strip("[]") or "localhost", port


def _options(query: str, *, tls: bool) -> dict[str, Any]:
    given = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    try:
        options: dict[str, Any] = msgspec.to_builtins(msgspec.convert(given, Query, strict=False))
    except ValueError as error:
        if known := re.search(r" - at `\$\.(\w+)`$", str(error)):
            raise _invalid(f"the value of `{known[1]}` is not valid") from None
        raise _invalid(f"its options can be {', '.join(Query.__struct_fields__)}") from None
    if not tls and any(name.startswith("ssl_") for name in options):
        raise _invalid("the ssl_ options need rediss:// or rediss+sentinel://")
    return options | {"ssl": tls}


def _add_login(options: dict[str, Any], credentials: str) -> None:
    username, _, password = os.fsencode(credentials).partition(b":")
    options["username"] = unquote_to_bytes(username) or options.get("username")
    options["password"] = (
        unquote_to_bytes(password) or options.get("password") or _secret("REDIS_PASSWORD")
    )


def _secret(name: str) -> bytes | None:
    variable = f"STREAM_NB_{name}"
    if value := os.environ.get(variable):
        return os.fsencode(value)
    if not (path := os.environ.get(f"{variable}_FILE")):
        return None
    try:
        return Path(path).read_bytes().rstrip(b"\r\n")
    except OSError as error:  # The variable may hold the password itself, by mistake.
        problem = f"cannot read the file that {variable}_FILE names: {error.strerror}"
        raise StreamNBError(problem) from None


def _invalid(problem: str) -> StreamNBError:
    return StreamNBError(f"the store's URL is not valid: {problem}")
