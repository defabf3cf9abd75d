"""The keys as people see them in redis-cli, and what happens when they edit them."""

import json
import os
import re
import signal
from collections.abc import Callable

import pytest
from redis import Redis
from redis.connection import Connection

from stream_nb.counts import Entries
from stream_nb.errors import Stale, StreamNBError, Unavailable
from stream_nb.store.changes import Changes
from stream_nb.store.protocol import Store
from stream_nb.store.redis.keys import Transaction
from stream_nb.store.remembered import Retention, retained_bytes, stamped
from tests.cli.running import EVENTS, run, written
from tests.store.helpers import (
    BLOCKS,
    SPAM,
    adding,
    batch,
    counts,
    create,
    eventually,
    learn,
    put,
    snapshot,
)
from tests.store.servers import admin, dump

PREFIX = "snb:{m}:"
ROOMY = Retention(oldest=0, most_bytes=10**9)


@pytest.fixture
def store(server, connect) -> Store:
    return learn(
        learn(create(connect(server.url)), 0, {"free": 2, "free entry": 1}), 1, {"lunch": 1}, "ham"
    )


def many_words(size: int) -> list[Changes]:
    pages = ({f"word{n}": 1 for n in range(at, at + 5000)} for at in range(0, size, 5000))
    return [Changes(counts=Entries.of({SPAM: page})) for page in pages]


def test_long_values_arrive_whole_in_their_table_and_in_the_journal(server, store):
    values = {b"a": b"0\r\n" * 500_000, b"b": b"short", b"c": b"\n" * 2**21}
    commit = adding(store, {})
    commit.put(BLOCKS, values)
    store.commit(commit)
    assert store.read_all(BLOCKS) == values
    client = Redis.from_url(server.url)
    [(_, entry)] = client.xrevrange(PREFIX + "journal", count=1)
    client.close()
    assert Changes.decode(entry[b"changes"]).tables == commit.puts


def test_the_documented_layout(server, store):
    store.remembered.put({"t-1": stamped("event", 5)}, ROOMY)
    client = admin(server)
    assert {key.removeprefix(PREFIX): client.type(key) for key in client.scan_iter()} == {
        **dict.fromkeys(["meta", "classes", SPAM, "counts:text:ham", "totals"], "hash"),
        **dict.fromkeys(["offsets", "remembered", "sizes"], "hash"),
        **{"remembered:by-age": "zset", "tables": "set", "changes": "stream", "journal": "stream"},
    }
    assert {client.ttl(key) for key in client.scan_iter()} == {-1}
    meta = client.hgetall(PREFIX + "meta")
    assert (meta["format"], meta["version"]) == ("2", "3")
    assert "text" in json.loads(meta["spec"])["fields"]
    assert client.hgetall(PREFIX + "classes") == {"spam": "1", "ham": "1"}
    assert client.hmget(PREFIX + SPAM, ["free", "free entry", "lunch"]) == ["2", "1", None]
    assert client.hgetall(PREFIX + "offsets") == {"labels:0": "2"}
    assert client.hmget(PREFIX + "totals", [SPAM, "feed"]) == ["2 3", meta["feed"]]

    store.backup.drop()
    assert client.keys() == [PREFIX + "dropped"]


def test_a_colon_in_a_field_does_not_mix_with_one_in_a_class(server, connect):
    store = create(connect(server.url), fields={"a": "tokens", "a:b": "tokens"})
    cells = {"counts:a:b:c": {"x": 1}, "counts:a%3Ab:c": {"y": 1}}
    store.commit(adding(store, cells))
    assert counts(connect(server.url)) == cells


@pytest.mark.parametrize("name", ["", "a}b", "a b", "*", "x" * 101])
def test_a_name_that_would_leave_the_prefix_is_refused(server, connect, name):
    with pytest.raises(StreamNBError, match="a model's name"):
        connect(server.url, name)


def test_no_request_has_4000_arguments(start, connect):
    client = admin(server := start())
    client.config_set("slowlog-log-slower-than", 0, "slowlog-max-len", 10**6)
    store, copy = create(connect(server.url)), connect(server.url, "copy")
    cells = {f"counts:text:c{n}": {"a": 1} for n in range(4100)}
    store.commit(adding(store, cells | {SPAM: {f"word{n}": 1 for n in range(9000)}}))
    put(store, BLOCKS, blocks := {b"%d" % n: b"x" for n in range(9000)})
    store.remembered.put({f"id{n}": stamped("x", n) for n in range(9000)}, ROOMY)
    assert store.read(BLOCKS, blocks) == blocks
    copy.backup.restore(store.backup.export(), overwrite=False)
    assert counts(copy) == counts(store)
    assert copy.backup.drop()
    pruning = adding(store, {table: {"a": -1} for table in cells})
    pruning.frees = True
    client.config_set("maxmemory", 1)
    store.commit(pruning)
    assert list(counts(connect(server.url))) == [SPAM]
    logged = admin(server, encoding_errors="replace")
    logged.set_response_callback("SLOWLOG GET", lambda entries, **_: entries)
    commands = [entry[3] for entry in logged.execute_command("SLOWLOG GET", -1)]
    cut = (re.fullmatch(r"\.\.\. \((\d+) more arguments\)", command[-1]) for command in commands)
    assert 3000 < max(31 + int(more[1]) for more in cut if more) < 3999


@pytest.mark.parametrize("fault", ["the answer is lost", "the connection is replaced"])
def test_a_commit_is_never_sent_again_blindly(start, connect, monkeypatch, fault):
    server = start()
    store = learn(create(connect(server.url)), 0, {"free": 2})
    hasty, client, execute = (
        connect(f"{server.url}?socket_timeout=1"),
        admin(server),
        Transaction.execute,
    )
    commit = adding(hasty, {SPAM: {"free": 1}})

    def interrupted(transaction, writes, **options):
        monkeypatch.undo()
        if fault == "the connection is replaced":
            client.client_kill_filter(_type="normal", skipme=True)
            eventually(lambda: store.commit(adding(store, {SPAM: {"free": 1}})) is None)
        else:
            send = transaction._connection.send_packed_command

            def stall_before_the_body(packed, **options):
                if b"EXEC" in packed[0]:
                    os.kill(server.pid, signal.SIGSTOP)
                send(packed, **options)

            monkeypatch.setattr(
                transaction._connection, "send_packed_command", stall_before_the_body
            )
        return execute(transaction, writes, **options)

    monkeypatch.setattr(Transaction, "execute", interrupted)
    with pytest.raises(Unavailable):
        hasty.commit(commit)
    monkeypatch.undo()
    os.kill(server.pid, signal.SIGCONT)
    eventually(lambda: client.hget(PREFIX + SPAM, "free") == "3")
    with pytest.raises(Stale):
        eventually(lambda: hasty.commit(commit))
    assert counts(hasty)[SPAM]["free"] == 3


@pytest.fixture
def before_sending(monkeypatch) -> Callable[[bytes, Callable[[], object]], None]:
    """Act just before the first request that holds some bytes and a command that writes counts."""

    def arrange(marker: bytes, act: Callable[[], object]) -> None:
        send = Connection.send_packed_command

        def act_and_send(connection, pieces, **options) -> None:
            if marker in (packed := b"".join(pieces)) and SPAM.encode() in packed:
                monkeypatch.undo()
                act()
            send(connection, pieces, **options)

        monkeypatch.setattr(Connection, "send_packed_command", act_and_send)

    return arrange


@pytest.mark.parametrize("table", [SPAM, "sample:events"])
def test_train_stops_if_any_command_of_its_commit_fails(server, tmp_path, before_sending, table):
    before_sending(b"EXEC", lambda: admin(server).set(PREFIX + table, "text"))
    file = written(tmp_path / "events.jsonl", EVENTS)
    with pytest.raises(StreamNBError, match=r"refused part of a change.*wrong kind of") as stop:
        run("train", file, "--store", server.url, "--model", "m")
    assert not isinstance(stop.value, Unavailable)


def test_a_command_that_fails_in_a_full_redis_is_not_said_to_have_written_nothing(
    server, store, before_sending
):
    def spoil() -> None:
        client.config_set("maxmemory", 0)
        client.set(PREFIX + SPAM, "text")

    client = admin(server)
    pruning = adding(store, {"counts:text:ham": {"lunch": -1}, SPAM: {"free": -1}})
    pruning.frees = True
    client.config_set("maxmemory", 1)
    before_sending(b"EVALSHA", spoil)
    with pytest.raises(StreamNBError, match=r"refused part of a change.*said: WRONGTYPE"):
        store.commit(pruning)


def test_scripts_are_sent_again_after_a_flush(server, store):
    for id in "ab":
        store.remembered.put({id: stamped("event", 5)}, ROOMY)
        admin(server).script_flush()
    assert store.remembered.usage().entries == 2


def test_a_count_that_is_nonsense_is_named(server, store, connect):
    client, message = admin(server), re.escape(PREFIX + SPAM) + '.* under "free"'
    for nonsense in ("many", "", "1.5", "-1", "1e3", "0x10", "nan", "1,2", "true", "9" * 20):
        client.hset(PREFIX + SPAM, "free", nonsense)
        for read in (connect(server.url).replica, lambda: snapshot(store)):
            with pytest.raises(StreamNBError, match=message):
                read()


@pytest.mark.parametrize(
    "edit",
    [f"HINCRBY {SPAM} free 5", f"HSET {SPAM} new 1", f"DEL {SPAM}", "HINCRBY classes spam 1"],
)
def test_an_edit_by_hand_is_noticed_until_it_is_accepted(server, store, connect, edit):
    verb, table, *arguments = edit.split()
    client, scorer = admin(server), connect(server.url)
    scorer.replica()
    client.execute_command(verb, PREFIX + table, *arguments)
    message = f"key {PREFIX}{table} was changed outside.*import --overwrite.*DEL '{PREFIX}totals'"
    for read in (connect(server.url).replica, lambda: snapshot(store)):
        with pytest.raises(StreamNBError, match=message):
            read()
    if verb != "HINCRBY":
        before = dump(client)
        with pytest.raises(StreamNBError, match=message):
            learn(store, 2, {"free": 1})
        assert dump(client) == before

    client.delete(PREFIX + "totals")
    edited = counts(connect(server.url))
    with pytest.raises(Stale):
        learn(store, 2, {"lunch": 1}, "ham")
    assert counts(scorer) == counts(store) == edited
    learn(store, 2, {"free": 1})
    assert counts(connect(server.url)) == counts(scorer) != edited


@pytest.mark.parametrize(
    "table", [SPAM, "classes", "meta", "offsets", "blocks", "totals", "tables"]
)
def test_a_key_of_the_wrong_type_is_named_and_a_backup_mends_it(server, store, table):
    client, backup = admin(server), list(store.backup.export())
    put(learn(store, 2, {"later": 1}, "other"), BLOCKS, {b"a": b"1"})
    commit = batch(store, 3, {"free": 1})
    commit.put(BLOCKS, {b"b": b"2"})
    client.set(PREFIX + table, "text")
    before = dump(client)
    with pytest.raises(StreamNBError, match=re.escape(f"key {PREFIX}{table} is ")):
        store.commit(commit)
    assert dump(client) == before

    store.backup.restore(backup, overwrite=True)
    assert not client.exists(PREFIX + "counts:text:other", PREFIX + "blocks")
    assert counts(learn(store, 2, {"free": 1}))["classes"] == {"spam": 2, "ham": 1}


@pytest.mark.parametrize("table", ["remembered", "remembered:by-age", "sizes"])
def test_a_key_of_the_wrong_type_stops_remembering_before_it_writes(server, store, table):
    admin(server).set(PREFIX + table, "text")
    before = dump(admin(server))
    with pytest.raises(StreamNBError, match=re.escape(f"key {PREFIX}{table} is a string, not a ")):
        store.remembered.put({"id": stamped("event", 5)}, ROOMY)
    assert dump(admin(server)) == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("DEL", PREFIX + "meta"), "meta is gone"),
        (("DEL", PREFIX + "tables"), "tables is gone"),
        (("HDEL", PREFIX + "meta", "stamp"), "lost its stamp"),
        (("HSET", PREFIX + "meta", "version", "new"), 'under "version"'),
        (("HSET", PREFIX + "meta", "format", "3"), "format '3'.*upgrade"),
        (("HSET", PREFIX + "meta", "spec", "{"), "`spec` .* is damaged"),
        (("HSET", PREFIX + SPAM, b"\xff", "1"), "not UTF-8"),
    ],
)
def test_a_damaged_model_is_not_loaded_but_can_be_dropped(server, store, connect, edit, message):
    admin(server).execute_command(*edit)
    with pytest.raises(StreamNBError, match=message):
        connect(server.url).replica()
    assert store.backup.drop()
    assert admin(server).keys() == [PREFIX + "dropped"]


def test_remembered_events_deleted_by_hand_leave_all_their_room(server, store):
    entry = stamped("x", 1)
    two = Retention(0, most_bytes=2 * retained_bytes({"a": entry}))
    store.remembered.put({"a": entry, "b": entry}, two)
    admin(server).delete(PREFIX + "remembered")
    store.remembered.put({"c": entry, "d": entry}, two)
    assert set(store.remembered.get("abcd")) == {"c", "d"}


def test_a_full_redis_takes_no_part_of_a_commit_but_can_be_pruned_and_dropped(server, connect):
    store, client = create(connect(server.url)), admin(server)
    learn(store, 0, {f"word{n}": 1 for n in range(40_000)})
    backup, before = snapshot(store), dump(client)
    client.config_set("maxmemory", client.info()["used_memory"] - 500_000)
    with pytest.raises(Unavailable, match="is full"), store.lease():
        learn(store, 1, {"new": 1})
    with pytest.raises(Unavailable, match="is full"):
        store.remembered.put({"id": stamped("event", 5)}, ROOMY)
    assert dump(client) == before
    assert snapshot(connect(server.url)) == backup

    pruning = adding(store, {SPAM: {f"word{n}": -1 for n in range(1000, 40_000)}})
    pruning.frees = True
    store.commit(pruning)
    eventually(lambda: learn(store, 1, {"new": 1}))
    assert len(counts(connect(server.url))[SPAM]) == 1001
    client.config_set("maxmemory", 1)
    assert store.backup.drop()
    assert client.keys() == [PREFIX + "dropped"]


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_an_import_that_runs_out_of_memory_leaves_the_model_as_it_was(server, store, policy):
    client, backup = admin(server), [*store.backup.export(), *many_words(200_000)]
    before = dump(client)
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", client.info()["used_memory"] + 3_000_000)
    with pytest.raises(StreamNBError, match=r"is full|lost part of the import"):
        store.backup.restore(backup, overwrite=True)
    assert client.info("commandstats")["cmdstat_hset"]["calls"] > 20
    assert dump(client) == before


@pytest.mark.parametrize("later", [{}, {"more": 1}, {"more": 1, "free": 0}])
def test_an_import_whose_key_was_evicted_leaves_the_model_as_it_was(server, store, later):
    client = admin(server)

    def pages():
        yield from store.backup.export()
        client.delete(*client.keys(f"{PREFIX}staging:*:{SPAM}"))
        yield Changes(counts=Entries.of({SPAM: later}))

    before = dump(client)
    with pytest.raises(StreamNBError, match="lost part of the import"):
        store.backup.restore(pages(), overwrite=True)
    assert dump(client) == before


def test_a_policy_that_could_evict_part_of_a_model_is_refused(start, connect):
    server = start(("--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", "HIDDEN"))
    with pytest.raises(StreamNBError, match=r"allkeys-lru.*noeviction"):
        connect(server.url)
    assert connect(server.url, writable=False).tables() == set()
