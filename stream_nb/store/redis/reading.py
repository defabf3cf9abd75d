"""Copy a model out of Redis while it is being written, and keep the copy current.

Each commit appends its new values to two streams. The *change stream* has what a replica needs, and
the *journal* has the rest. An entry's id is its *position*: the bytes that commits have added so
far, which lets Redis trim both by size. Versions repeat after Redis loses writes, so each commit
also has a random *stamp*, and its entries name their parent's.

A scan of the tables mixes moments. But every commit since the scan began is read between its pages,
and holds absolute values, so whatever comes last for a count is right for the last commit read.
An *excerpt* is read the same way, but only for some features: the totals stand in for the rest.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain, compress, islice
from typing import NamedTuple

import msgspec

from stream_nb.counts import CLASSES, Entries
from stream_nb.errors import NoModel, StreamNBError, Unavailable
from stream_nb.model.features import TopFeature
from stream_nb.store import migrations, totals
from stream_nb.store.changes import Changes, parse_counts
from stream_nb.store.meta import Meta, check_format
from stream_nb.store.protocol import Features
from stream_nb.store.redis.keys import Command, Damaged, Keys, as_dict, in_chunks
from stream_nb.store.replica import Replica
from stream_nb.store.schema import (
    CHANGES,
    FORMAT,
    JOURNAL,
    META,
    PER_FEATURE,
    TABLES,
    TOTALS,
    holds_counts,
)
from stream_nb.store.totals import Total

log = logging.getLogger(__name__)

ATTEMPTS = 5
ENTRIES_AT_ONCE = 8
TABLES_AT_ONCE, COUNTS_AT_ONCE, COUNTS_PER_SCAN = 256, 32_000, 2000
WHOLE_TABLE = 20_000  # counts, up to which a table is read whole. That halves Redis's work.
LOOK_UPS_AT_ONCE = 30_000


class BrokenStream(Exception):
    """The streams do not continue from the version in hand."""


class CommitId(NamedTuple):
    """Identifies one version of a model, even where Redis has lost writes."""

    position: int
    stamp: str

    @classmethod
    def of(cls, meta: Mapping[str, str | None]) -> "CommitId":
        """Read it from `meta` as it is stored. With no `feed`, entries are numbered by version."""
        return cls(int(meta.get("feed") or meta.get("version") or ""), meta.get("stamp") or "")


class ChangeStream:
    """Reads the commits that follow one version. `last` is the one that it has read up to."""

    def __init__(self, keys: Keys, meta: Meta, *, with_journal: bool = False) -> None:
        self._keys, self._epoch, self.last = keys, meta.epoch, CommitId.of(meta.stored)
        self._is_old = is_old = meta.format != FORMAT
        self._decode = migrations.stream_entry if is_old else Changes.decode
        self._streams = [CHANGES, JOURNAL] if with_journal and not is_old else [CHANGES]

    def head(self) -> CommitId:
        names = "feed", "version", "stamp"
        values = self._keys.call("HMGET", META, *names)
        try:
            return CommitId.of({n: v and v.decode() for n, v in zip(names, values, strict=True)})
        except ValueError:
            raise BrokenStream from None

    def drain(self) -> Iterator[Changes]:
        """Give each commit up to the one that is current now."""
        head = self.head()
        yield from self.until(head.position)
        if self.last != head:
            raise BrokenStream

    def until(self, position: int) -> Iterator[Changes]:
        while self.last.position < position:
            span = self.last.position + 1, position, "COUNT", ENTRIES_AT_ONCE
            try:
                pages = self._keys.pipeline([("XRANGE", name, *span) for name in self._streams])
            except Damaged:
                raise BrokenStream from None
            if not all(pages):
                raise BrokenStream
            for entries in zip(*pages, strict=False):
                yield self._take(entries[0][0], [as_dict(fields) for _, fields in entries])

    def _take(self, id: bytes, entries: list[dict[bytes, bytes]]) -> Changes:
        if any(entry.get(b"parent") != self.last.stamp.encode() for entry in entries):
            raise BrokenStream
        try:
            changes, *journal = (self._decode(entry[b"changes"]) for entry in entries)
            if not self._is_old:
                changes.meta["feed"] = id.decode().partition("-")[0]
            self.last = CommitId.of(changes.meta)
        except (ValueError, KeyError):  # Someone edited a stream.
            raise BrokenStream from None
        if changes.meta.get("epoch", self._epoch) != self._epoch:
            raise BrokenStream
        for rest in journal:
            changes.cleared, changes.tables = rest.cleared, rest.tables
        return changes


def too_fast(keys: Keys) -> Unavailable:
    return Unavailable(f"the model in Redis at {keys.address} changes faster than it can be read")


def refreshed(keys: Keys, replica: Replica | None) -> Replica:
    """Bring a replica up to date, or load a new one where that cannot be done."""
    for attempt in range(ATTEMPTS):
        try:
            if not replica:
                return load(keys)
            for changes in ChangeStream(keys, replica.meta).drain():
                replica.apply(changes)
            return replica
        except BrokenStream:
            read_meta(keys)  # If the model is gone, there is nothing to load and nothing to log.
            level = logging.INFO if replica or not attempt else logging.WARNING
            log.log(level, "the change stream does not continue from this version; reloading")
            replica = None
    raise too_fast(keys)


def load(keys: Keys) -> Replica:
    meta = read_meta(keys)
    replica, stream = Replica(keys.name, meta), ChangeStream(keys, meta)
    tables = list(filter(holds_counts, listed_tables(keys, stream)))
    for table in tables:
        if not replica.tables.holds(table):
            list(stream.drain())  # The model may have been replaced.
            raise keys.damaged(f"{table} is not a table of this model")
    first = read_totals(keys)
    replica.tables.vocabulary.expect(min(totals.features(first), replica.spec.budget))
    pages = (Changes(counts=entries) for entries in scan_counts(keys, tables, totals.parse(first)))
    stored = follow(keys, stream, pages, replica)
    found = {table: Total(*total) for table, total in replica.tables.totals().items()}
    if stored and (expected := totals.parse(stored)) != found:
        table = min(t for t in expected | found if expected.get(t) != found.get(t))
        raise edited(keys, table, found.get(table, Total()), expected.get(table, Total()))
    return replica


def follow(
    keys: Keys, stream: ChangeStream, pages: Iterable[Changes], replica: Replica
) -> dict[bytes, bytes]:
    """Fill a replica, and give the totals of the version that it reaches, if there are any."""
    for changes in one_version(keys, stream, pages):
        replica.apply(changes)
    return {name: value for name, value in changes.tables[TOTALS].items() if value}


def read_meta(keys: Keys) -> Meta:
    try:
        if stored := as_dict(keys.call("HGETALL", META)):
            meta = Meta({name.decode(): text.decode() for name, text in stored.items()})
            check_format(meta.stored.get("format"))
            meta.check()
            if not meta.stamp:
                raise ValueError(f"{META} has lost its stamp")
            if meta.format == FORMAT and "feed" not in meta.stored:
                raise ValueError(f"{META} has lost its feed")
            return meta
    except UnicodeDecodeError:
        raise keys.damaged(f"{META} holds bytes that are not UTF-8") from None
    except ValueError as error:
        raise keys.damaged(str(error)) from None
    # One command, as the model may be created or dropped meanwhile. Naming `meta` twice gives 1
    # only if `tables` alone exists.
    if keys.call("EXISTS", TABLES, keys.prefix + META, keys.prefix + META) == 1:
        raise keys.damaged(f"{META} is gone, but the model's other keys are not")
    raise NoModel(f"there is no model {keys.name!r} in Redis at {keys.address}")


def parsed(keys: Keys, tables: Mapping[str, tuple[Sequence[bytes], Sequence[bytes]]]) -> Entries:
    try:
        return parse_counts(tables)
    except ValueError as error:
        raise keys.damaged(str(error)) from None


def edited(keys: Keys, table: str, found: Total | int, expected: Total) -> StreamNBError:
    if isinstance(found, int):
        held = f"{found:,} counts, not {expected.entries:,}"
    else:
        held = f"{found.entries:,} counts with a sum of {found.sum:,}, "
        held += f"not {expected.entries:,} with a sum of {expected.sum:,}"
    return StreamNBError(
        f"the Redis key {keys.prefix}{table} was changed outside stream-nb: it holds {held}. Undo "
        "that change, or restore a backup with `stream-nb import --overwrite`. To keep it instead, "
        f"run `redis-cli DEL '{keys.prefix}{TOTALS}'`."
    )


def one_version(keys: Keys, stream: ChangeStream, pages: Iterable[Changes]) -> Iterator[Changes]:
    """Give the pages with the commits between them, and last the totals of the version reached.

    Those are empty if the model has none that are current.
    """
    for page in pages:
        yield page
        yield from stream.drain()
    found = read_totals(keys)
    position, head = found.get(totals.POSITION, b""), stream.head()
    if position.isdigit() and stream.last.position <= int(position) <= head.position:
        yield from stream.until(int(position))
        if stream.last.position == head.position and stream.last != head:
            raise BrokenStream
        # This raises if the model was replaced, in which case the totals may be the new one's.
        next(copy(stream).until(head.position), None)
        yield Changes(tables={TOTALS: {**found}})
    else:
        yield from stream.drain()
        yield Changes(tables={TOTALS: {}})


def listed_tables(keys: Keys, stream: ChangeStream) -> set[str]:
    if not (tables := keys.tables()):
        list(stream.drain())  # The whole model may have been dropped.
        raise keys.damaged(f"{TABLES} is gone, but the model's other keys are not")
    return tables


def scan_counts(keys: Keys, tables: Iterable[str], sizes: Mapping[str, Total]) -> Iterator[Entries]:
    """Read several tables in each round trip, since a model may have thousands of small ones.

    Tables come in order, and `classes` last, so that a replica only ever appends to its rows.
    """
    cursors = deque((table, b"0") for table in sorted(tables, key=lambda t: (t == CLASSES, t)))
    small = {table: size.entries for table, size in sizes.items() if size.entries <= WHOLE_TABLE}
    while cursors:
        commands, counts = list[Command](), 0
        while cursors and counts < COUNTS_AT_ONCE and len(commands) < TABLES_AT_ONCE:
            table, cursor = cursors.popleft()
            scan = "HSCAN", table, cursor, "COUNT", COUNTS_PER_SCAN
            commands.append(("HGETALL", table) if table in small else scan)
            counts += small.get(table, COUNTS_PER_SCAN)
        pages = {
            table: (b"0", reply) if table in small else reply
            for (_, table, *_), reply in zip(commands, keys.pipeline(commands), strict=True)
        }
        cursors.extendleft(reversed([(t, at) for t, (at, _) in pages.items() if at != b"0"]))
        yield parsed(keys, {t: (flat[::2], flat[1::2]) for t, (_, flat) in pages.items()})


def read_totals(keys: Keys) -> dict[bytes, bytes]:
    return as_dict(keys.call("HGETALL", TOTALS))


def excerpt(keys: Keys, wanted: Features) -> Replica | None:
    """Give None where loading the whole model is as quick, or is the only way."""
    meta = read_meta(keys)
    replica, stream = Replica(keys.name, meta), ChangeStream(keys, meta)
    sizes = totals.parse(read_totals(keys))
    size = sum(total.entries for total in sizes.values())
    if size < totals.LARGE or replica.spec.scope or not all(map(replica.tables.holds, sizes)):
        return None
    by_prefix = {prefix: list(map(str.encode, names)) for prefix, names in wanted(replica).items()}
    if by_prefix and (replica.spec.formula.reads_all_counts or replica.tables.repeats):
        return None
    names = {table: by_prefix.get(":".join(table.split(":", 2)[:2]), []) for table in sizes}
    if sum(map(len, names.values())) > size:
        return None
    small = [table for table in sizes if not table.startswith(PER_FEATURE)]
    pages = (Changes(counts=entries) for entries in scan_counts(keys, small, sizes))
    with suppress(BrokenStream, KeyError, ValueError):  # A whole load will report any fault.
        stored = follow(keys, stream, chain(pages, _looked_up(keys, names)), replica)
        summary = msgspec.json.decode(stored[totals.FEATURES], type=list[int])
        replica.tables.impose(summary, totals.parse(stored))
        if by_prefix and replica.spec.formula.resists_floods:
            spelled = msgspec.json.decode(stored[totals.DISCOUNTS], type=list[tuple[str, bytes]])
            replica.tables.stored_discounts = [d for d in spelled if d[0] in replica.tables.columns]
        return None if replica.meta.transfer else replica
    return None


def stored_top_features(keys: Keys, most: int) -> dict[str, list[TopFeature]] | None:
    """Give the top features that a writer stored, as it does for a large model."""
    [stored] = keys.read(TOTALS, [totals.TOP]) if most <= totals.TOP_FEATURES else [None]
    with suppress(ValueError):
        found = msgspec.json.decode(stored or b"", type=dict[str, list[TopFeature]])
        return {label: found.get(label, [])[:most] for label in _classes(keys)}
    return None


def _classes(keys: Keys) -> list[str]:
    return sorted(map(bytes.decode, as_dict(keys.call("HGETALL", CLASSES))))


def _looked_up(keys: Keys, names: Mapping[str, Sequence[bytes]]) -> Iterator[Changes]:
    commands = (command for table in names for command in in_chunks("HMGET", table, names[table]))
    longest = max(map(len, names.values()))
    while some := list(islice(commands, 1 + LOOK_UPS_AT_ONCE // max(longest, 1))):
        found: dict[str, tuple[list[bytes], list[bytes]]] = {}
        for (_, table, *asked), values in zip(some, keys.pipeline(some), strict=True):
            held_names, held_values = found.setdefault(table, ([], []))
            held_names += compress(asked, values)
            held_values += filter(None, values)
        yield Changes(counts=parsed(keys, found))
