"""One model's keys, and the commands that are sent about them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, cast

import hiredis
from redis.exceptions import ClusterDownError, MovedError, NoScriptError, ResponseError

from stream_nb.errors import Stale, StreamNBError
from stream_nb.store.changes import PAGE_BYTES, PAGE_ENTRIES
from stream_nb.store.redis.connection import connect
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.url import parse

Command = tuple[Any, ...]
"""A command's name, the name of one of the model's keys, and its other arguments."""

NAMES_PER_COMMAND = 1900  # Some services take fewer than 3,999 arguments, and a value is one more.

NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)  # of a model or an alias

TABLES = "tables"  # the set of the model's hashes
CHANGES, JOURNAL = "changes", "journal"
LEASE = "lease"
DROPPED = "dropped"
ALIAS = "alias"  # Dropping or importing a model of the same name leaves this key alone.
ABSENT = "absent"  # a key that never exists, for `guarded.lua`


class Damaged(StreamNBError):
    """A key holds something that stream-nb did not write."""


class Keys:
    def __init__(self, url: str, name: str) -> None:
        if not NAME.fullmatch(name):
            raise StreamNBError(f"a model's name is up to 100 of A-Z a-z 0-9 . _ -, not {name!r}")
        location = parse(url)
        self.name, self.address = name, location.address
        self.prefix = f"snb:{{{name}}}:"
        self.client = connect(location, self.prefix)

    def pack(self, command: Command) -> bytes:
        return resp(command[0], self.prefix + command[1], *command[2:])

    def on_each(self, verb: str, names: Sequence[str]) -> list[Command]:
        """Give the commands that apply a verb of many keys to all of these."""
        starts = range(0, len(names), NAMES_PER_COMMAND)
        chunks = (names[start : start + NAMES_PER_COMMAND] for start in starts)
        return [(verb, first, *(self.prefix + name for name in rest)) for first, *rest in chunks]

    def call(self, *command: Any) -> Any:
        return self.pipeline([command])[0]

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands that are harmless to repeat, all together, and give their replies."""
        packed = b"".join(map(self.pack, commands))
        with translated(self.address):
            return self._following_the_slot(packed, commands) if commands else []

    def run(self, script: str, names: Sequence[str], *arguments: bytes | str | int) -> Any:
        """Run a script on some of the model's keys."""
        source, digest = _script(script)
        call = len(names), *(self.prefix + name for name in names), *arguments
        with translated(self.address):
            with suppress(NoScriptError):
                return self._evaluate(resp("EVALSHA", digest, *call))
            return self._evaluate(resp("EVAL", source, *call))

    @contextmanager
    def connection(self) -> Iterator[Any]:
        """Lend a connection. After a fault it is closed, with whatever it watched or queued."""
        pool = self.client.connection_pool
        connection = pool.get_connection()
        try:
            yield connection
        except BaseException as error:
            if not isinstance(error, Stale | NoScriptError):
                connection.disconnect()
            if isinstance(error, MovedError | ClusterDownError):
                pool.disconnect(inuse_connections=False)  # A new connection asks for the master.
            raise
        finally:
            pool.release(connection)

    def exchange(self, connection: Any, packed: bytes, commands: Sequence[Command]) -> list[Any]:
        """Send packed commands, and give their replies or raise the first error."""
        connection.send_packed_command([packed], check_health=False)
        replies = []
        for command in commands:
            try:
                replies.append(connection.read_response())
            except ResponseError as error:
                if error.status_code == "WRONGTYPE":
                    raise self.damaged(f"{command[1]} is the wrong type of key") from None
                if found := re.match(r"DAMAGED (\S+) (.*?)( script: .*)?$", str(error)):
                    raise self.damaged(f"{found[1].removeprefix(self.prefix)} {found[2]}") from None
                raise
        return replies

    def read(self, table: str, names: Sequence[bytes]) -> list[bytes | None]:
        return [value for page in self.pipeline(read_commands(table, names)) for value in page]

    def scan(self, table: str) -> Iterator[dict[bytes, bytes]]:
        """Read a hash in pages, which start small in case its values are large."""
        cursor, count = None, 4
        while cursor != b"0":
            cursor, flat = self.call("HSCAN", table, cursor or 0, "COUNT", count)
            fitting = PAGE_BYTES * len(flat) // 2 // max(sum(map(len, flat)), 1) if flat else count
            count = max(min(fitting, 16 * count, PAGE_ENTRIES), 1) * (1 if flat else 2)
            if flat:
                yield as_dict(flat)

    def tables(self) -> set[str]:
        return {table.decode(errors="replace") for table in self.call("SMEMBERS", TABLES)}

    def damaged(self, problem: str) -> Damaged:
        """`problem` starts with the name of a key."""
        return Damaged(
            f"the Redis key {self.prefix}{problem}. Nothing was written. "
            "Repair it in redis-cli, or restore a backup with `stream-nb import --overwrite`."
        )

    def _evaluate(self, packed: bytes) -> Any:
        return self._following_the_slot(packed, [("EVAL", "*")])[0]

    def _following_the_slot(self, packed: bytes, commands: Sequence[Command]) -> list[Any]:
        with suppress(MovedError, ClusterDownError), self.connection() as connection:
            return self.exchange(connection, packed, commands)
        with self.connection() as connection:
            return self.exchange(connection, packed, commands)


def resp(*arguments: Any) -> bytes:
    """Spell a command in Redis's protocol."""
    return cast(bytes, hiredis.pack_command(arguments))


def in_chunks(verb: str, table: str, names: Sequence[Any]) -> list[Command]:
    starts = range(0, len(names), NAMES_PER_COMMAND)
    return [(verb, table, *names[start : start + NAMES_PER_COMMAND]) for start in starts]


def read_commands(table: str, names: Sequence[bytes]) -> list[Command]:
    return in_chunks("HMGET", table, names)


def as_dict(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


@cache
def _script(name: str) -> tuple[bytes, str]:
    """Give a script's source, and the digest by which Redis knows it."""
    source = files(__package__).joinpath(f"{name}.lua").read_bytes()
    return source, sha1(source, usedforsecurity=False).hexdigest()
