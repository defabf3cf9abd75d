"""One model's keys, and the commands that are sent about them, singly or as one.

Redis refuses a whole transaction for a missing permission or for want of memory, but it does not
roll back when a command fails later, as on a key of the wrong type. So callers read each key first,
and a command that fails all the same is an error that nobody should wait out.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from itertools import chain, groupby
from typing import Any, cast

import hiredis
import numpy as np
from redis.exceptions import (
    ClusterDownError,
    ConnectionError,
    MovedError,
    NoScriptError,
    ResponseError,
)

from stream_nb.counts import Entries
from stream_nb.errors import Stale, StreamNBError
from stream_nb.kernels.resp import hash_commands
from stream_nb.kernels.streams import NAME_END
from stream_nb.store.changes import PAGE_BYTES, PAGE_ENTRIES
from stream_nb.store.redis.connection import connect
from stream_nb.store.redis.faults import error_code, translated
from stream_nb.store.redis.url import parse
from stream_nb.store.schema import ABSENT, META, TABLES

Command = tuple[Any, ...]
"""A command's name, the name of one of the model's keys, and its other arguments."""

NAMES_PER_COMMAND = 1900  # Some services take fewer than 3,999 arguments, and a value is one more.
LONG_BYTES = 1_000_000  # A value so long is sent as it is, since each copy takes fresh memory.

MODEL_NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)  # of a model or an alias


class Damaged(StreamNBError):
    """A key holds something that stream-nb did not write."""


class Keys:
    def __init__(self, url: str, name: str) -> None:
        if not MODEL_NAME.fullmatch(name):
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

    def exchange(
        self, connection: Any, packed: Iterable[bytes], commands: Sequence[Command]
    ) -> list[Any]:
        """Send packed commands, and give their replies or raise the first error."""
        runs = groupby(packed, lambda piece: len(piece) > LONG_BYTES)
        pieces = [b"".join(run) for _, run in runs]  # Joining one piece does not copy it.
        connection.send_packed_command(pieces, check_health=False)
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
            return self.exchange(connection, [packed], commands)
        with self.connection() as connection:
            return self.exchange(connection, [packed], commands)


def resp(*arguments: Any) -> bytes:
    """Spell a command in Redis's protocol."""
    return cast(bytes, hiredis.pack_command(arguments))


def in_chunks(verb: str, table: str, names: Sequence[Any], each: int = 1) -> list[Command]:
    """`each` is 2 where a value follows each name."""
    most = each * NAMES_PER_COMMAND
    return [(verb, table, *names[start : start + most]) for start in range(0, len(names), most)]


def read_commands(table: str, names: Sequence[bytes]) -> list[Command]:
    return in_chunks("HMGET", table, names)


def as_dict(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


@cache
def _script(name: str) -> tuple[bytes, str]:
    """Give a script's source, and the digest by which Redis knows it."""
    source = files(__package__).joinpath(f"{name}.lua").read_bytes()
    return source, sha1(source, usedforsecurity=False).hexdigest()


_MULTI, _EXEC, _UNWATCH = (resp(verb) for verb in ("MULTI", "EXEC", "UNWATCH"))


class Writes:
    """Commands that each name one key first, packed as they will be sent."""

    def __init__(self, keys: Keys, commands: Iterable[Command] = ()) -> None:
        self._keys = keys
        self.packed: list[bytes] = []
        self.count = 0
        self.names: set[str] = set()  # of the keys
        self.add(*commands)

    def add(self, *commands: Command) -> None:
        for command in commands:
            if isinstance(last := command[-1], bytes) and len(last) > LONG_BYTES:
                start = self._keys.pack((*command[:-1], b"")).removesuffix(b"0\r\n\r\n")
                self.packed += b"%b%d\r\n" % (start, len(last)), last, b"\r\n"
            else:
                self.packed.append(self._keys.pack(command))
        self.count += len(commands)
        self.names.update(command[1] for command in commands)

    def then(self, *commands: Command) -> "Writes":
        return self + Writes(self._keys, commands)

    def __add__(self, later: "Writes") -> "Writes":
        both = Writes(self._keys)
        both.packed, both.count = self.packed + later.packed, self.count + later.count
        both.names = self.names | later.names
        return both

    def put(self, table: str, values: Mapping[Any, bytes | str | None]) -> None:
        """Set values in a hash, or with None delete them."""
        gone = [name for name, value in values.items() if value is None]
        kept = (e for e in values.items() if e[1] is not None) if gone else values.items()
        self.add(*in_chunks("HSET", table, list(chain.from_iterable(kept)), each=2))
        self.add(*in_chunks("HDEL", table, gone))

    def put_counts(self, entries: Entries, under: str = "") -> None:
        names = [under + table for table in entries.keys]
        packed, count = count_commands([self._keys.prefix + name for name in names], entries)
        self.packed.append(packed)
        self.count += count
        self.names.update(names)

    def run_if(self, field: str, value: str) -> None:
        """Compare-and-set on a field of `meta`, in a script. Unlike MULTI, a full Redis runs it."""
        # A request has room to declare only so many keys. Any others are in the same slot.
        names = [META, ABSENT, *(self.names - {META})][: 2 * NAMES_PER_COMMAND]
        errors = self._keys.run("guarded", names, field, value, b"".join(self.packed))
        if errors is None:
            raise Stale("another commit came first")
        if errors:
            raise _half_done(self._keys, errors[0].decode(errors="replace"))


class Transaction:
    """WATCH, reads, MULTI and EXEC. Nothing is resent, as a new connection would watch nothing."""

    def __init__(self, keys: Keys, connection: Any, watched: Sequence[str]) -> None:
        self._keys, self._connection = keys, connection
        self.is_watching = True
        self._unsent = keys.on_each("WATCH", watched)

    def read(self, commands: Sequence[Command]) -> list[Any]:
        watches, self._unsent = self._unsent, []
        sent = [*watches, *commands]
        return self._exchange(map(self._keys.pack, sent), sent)[len(watches) :]

    def execute(self, writes: Writes, *, may_fail: int = 0) -> list[Any]:
        """Give each command's reply, or raise `Stale` if a watched key has changed.

        Only the last `may_fail` replies can be errors.
        """
        # If MULTI were refused, commands that had been sent behind it would run one by one.
        self._exchange([_MULTI], [("MULTI",)])
        self._exchange([*writes.packed, _EXEC], [])
        refusals = []
        for _ in range(writes.count + 1):
            try:
                replies = self._connection.read_response()
            except ResponseError as error:
                refusals.append(error)
        self.is_watching = False
        if refusals:  # Callers have a way round a full Redis, so report any other cause first.
            ranks = {"OOM": 1, "EXECABORT": 2}
            raise min(refusals, key=lambda error: ranks.get(error_code(error), 0))
        if replies is None:
            raise Stale("another commit came first")
        for reply in replies[: writes.count - may_fail]:
            if isinstance(reply, Exception):
                raise _half_done(self._keys, reply)
        return list(replies)

    def _exchange(self, packed: Iterable[bytes], commands: Sequence[Command]) -> list[Any]:
        if not self._connection.is_connected:
            raise ConnectionError("the connection was closed during a transaction")
        return self._keys.exchange(self._connection, packed, commands)


@contextmanager
def transaction(keys: Keys, *watched: str) -> Iterator[Transaction]:
    """Watch some keys from the first `read` on."""
    with translated(keys.address), keys.connection() as connection:
        opened, stale = Transaction(keys, connection, watched), None
        try:
            yield opened
        except Stale as error:
            stale = error
        if watched and opened.is_watching:
            keys.exchange(connection, [_UNWATCH], [("UNWATCH",)])
        if stale:
            raise stale


def _half_done(keys: Keys, error: object) -> StreamNBError:
    return StreamNBError(
        f"Redis at {keys.address} refused part of a change to the model {keys.name!r} and made the "
        f"rest, so the model may be incomplete. Redis said: {str(error).rstrip('.')}. Remove the "
        "cause, and restore a backup with `stream-nb import --overwrite`."
    )


def count_commands(keys: list[str], entries: Entries) -> tuple[bytes, int]:
    """Give the packed commands that store some counts under these keys, and how many they are."""
    spelled = b"".join(b"%b%c" % (key.encode(), NAME_END) for key in keys)
    in_keys, in_names = np.frombuffer(spelled, np.uint8), np.frombuffer(entries.names, np.uint8)
    packed, count = hash_commands(
        in_keys, entries.ends, in_names, entries.values, NAMES_PER_COMMAND
    )
    return packed.tobytes(), count
