"""One model's keys on one connection, and the scripts that work on them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any

import msgspec
import redis

from stream_nb.errors import StreamNBError
from stream_nb.store.redis.connection import connect
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.url import parse
from stream_nb.store.replica import META

PAGE = 10_000


class Keys:
    def __init__(self, url: str, name: str) -> None:
        if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
            raise StreamNBError(f"a model's name is up to 100 of A-Z a-z 0-9 . _ -, not {name!r}")
        location = parse(url)
        self.name, self.address = name, location.address
        self.prefix = f"snb:{{{name}}}:"
        self.client = connect(location, self.prefix)

    def call(self, command: str, name: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the client on one of the model's keys."""
        with translated(self.address):
            try:
                return getattr(self.client, command)(self.prefix + name, *arguments, **options)
            except redis.ResponseError as error:
                if "WRONGTYPE" in str(error):
                    raise self.damaged(f"{self.prefix}{name} is the wrong type of key") from None
                raise

    def run(self, script: str, argument: object, *, flags: str = "") -> Any:
        source, digest = _script(script, flags)
        call = 2, self.prefix + META, self.prefix + "absent", msgspec.msgpack.encode(argument)
        with translated(self.address):
            try:
                with suppress(redis.exceptions.NoScriptError):
                    return self.client.evalsha(digest, *call)
                return self.client.eval(source, *call)
            except redis.ResponseError as error:
                if found := re.match(r"DAMAGED (.*?)( script: \w+, on @.*)?$", str(error)):
                    raise self.damaged(found[1]) from None
                raise

    def scan(self, table: str) -> Iterator[dict[str, str]]:
        cursor = None
        while cursor != 0:
            cursor, page = self.call("hscan", table, cursor or 0, count=PAGE)
            if page:
                yield self.decoded(table, page)

    def tables(self) -> set[str]:
        return set(map(bytes.decode, self.call("smembers", "tables")))

    def decoded(self, table: str, page: dict[bytes, bytes]) -> dict[str, str]:
        try:
            return dict(zip(map(bytes.decode, page), map(bytes.decode, page.values()), strict=True))
        except UnicodeDecodeError:
            raise self.damaged(f"{self.prefix}{table} holds bytes that are not UTF-8") from None

    def damaged(self, problem: str) -> StreamNBError:
        return StreamNBError(
            f"the Redis key {problem}. Nothing was written. "
            "Repair it in redis-cli, or restore a backup with `stream-nb import --overwrite`."
        )


@cache
def _script(name: str, flags: str) -> tuple[bytes, str]:
    """Give a script's source, and the digest by which Redis knows it."""
    parts = [files(__package__).joinpath(f"{part}.lua").read_bytes() for part in ("common", name)]
    source = b"\n".join([f"#!lua flags={flags}".encode(), *parts])
    return source, sha1(source, usedforsecurity=False).hexdigest()
