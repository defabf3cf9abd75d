"""One model's keys on one connection, and the scripts that work on them."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import redis

from stream_nb.errors import StreamNBError
from stream_nb.store.redis.connection import address_of, connect, translated
from stream_nb.store.replica import META

PAGE = 10_000


class Keys:
    def __init__(self, url: str, name: str) -> None:
        if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
            raise StreamNBError(f"a model's name is up to 100 of A-Z a-z 0-9 . _ -, not {name!r}")
        self.name = name
        self.address = address_of(url)
        self.prefix = f"snb:{{{name}}}:"
        with translated(self.address):
            self.client = connect(url)
        self._scripts: dict[tuple[str, str], Any] = {}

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
        if (script, flags) not in self._scripts:
            source = f"#!lua flags={flags}\n{_source('common')}\n{_source(script)}"
            self._scripts[script, flags] = self.client.register_script(source)
        with translated(self.address):
            try:
                keys, packed = [self.prefix + META], msgspec.msgpack.encode(argument)
                return self._scripts[script, flags](keys, [packed])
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
def _source(script: str) -> str:
    return files(__package__).joinpath(f"{script}.lua").read_text("utf-8")
