"""The keys as people see them in redis-cli, and what happens when they edit them."""

import json
import os
import re
import signal

import pytest

from stream_nb.errors import Conflict, StreamNBError, Unavailable
from stream_nb.learning import pruning
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import Overrides
from stream_nb.store.protocol import LEDGER, Shelf, Write, read_all, shelf_bytes, shelved
from tests.learning.helpers import Teacher
from tests.store.helpers import SPAM, batch, counts, create, eventually
from tests.store.servers import admin, dump

PREFIX = "snb:{m}:"


@pytest.fixture
def teacher(server, connect) -> Teacher:
    teacher = Teacher(Trainer(connect(server.url), Overrides()))
    teacher.teach(({"id": 1, "text": "Free entry, free!"}, "spam"), ({"text": "lunch"}, "ham"))
    return teacher


def test_the_documented_layout(server, teacher):
    teacher.store.write(batch(0, {"free": 1}))
    client = admin(server)
    assert {key.removeprefix(PREFIX): client.type(key) for key in client.scan_iter()} == {
        **dict.fromkeys(["meta", "classes", "fields:text", SPAM, "counts:text:ham"], "hash"),
        **dict.fromkeys(["offsets", "ledger", "sizes"], "hash"),
        **{"ledger:by-age": "zset", "tables": "set", "changes": "stream"},
    }
    assert {client.ttl(key) for key in client.scan_iter()} == {-1}
    meta = client.hgetall(PREFIX + "meta")
    assert (meta["format"], meta["version"]) == ("1", "3")
    assert json.loads(meta["spec"])["variant"] == "weighted"
    assert client.hgetall(PREFIX + "classes") == {"spam": "2", "ham": "1"}
    assert client.hmget(PREFIX + SPAM, ["free", "free entry", "lunch"]) == ["2", "1", None]
    assert client.hgetall(PREFIX + "offsets") == {"labels:0": "1"}
    ((key, entry),) = client.hgetall(PREFIX + "ledger").items()
    assert re.fullmatch(r'[0-9a-f]{24} \d{13} \[\[\d+,0,0\],"spam",0,0\]', f"{key} {entry}")

    teacher.store.drop()
    assert client.dbsize() == 0


def test_a_colon_in_a_field_does_not_mix_with_one_in_a_class(server, connect):
    fields = {"a": "tokens", "a:b": "tokens"}
    teacher = Teacher(Trainer(connect(server.url), Overrides({"fields": fields})))
    teacher.teach(({"a": ["x"]}, "b:c"), ({"a:b": ["y"]}, "c"))
    assert admin(server).hgetall(PREFIX + "counts:a:b:c") == {"x": "1"}
    assert admin(server).hgetall(PREFIX + "counts:a%3Ab:c") == {"y": "1"}
    assert counts(connect(server.url))["counts:a%3Ab:c"] == {"y": 1}


@pytest.mark.parametrize("name", ["", "a}b", "a b", "*", "x" * 101])
def test_a_name_that_would_leave_the_prefix_is_refused(redis_url, connect, name):
    with pytest.raises(StreamNBError, match="a model's name"):
        connect(redis_url, name)


def test_a_write_whose_answer_was_lost_counts_once(server, connect):
    store, client = create(connect(f"{server.url}?socket_timeout=1")), admin(server)
    store.write(batch(0, {"free": 1}))
    os.kill(server.pid, signal.SIGSTOP)
    with pytest.raises(Unavailable):
        store.write(batch(1, {"free": 1}))
    os.kill(server.pid, signal.SIGCONT)
    eventually(lambda: client.hget(PREFIX + SPAM, "free") == "2")
    with pytest.raises(Conflict):
        eventually(lambda: store.write(batch(1, {"free": 1})))
    assert client.hget(PREFIX + SPAM, "free") == "2"


def test_scripts_are_sent_again_after_a_flush(server, teacher):
    admin(server).script_flush()
    teacher.teach(({"id": 2, "text": "free"}, "spam"))
    assert teacher.classes == {"spam": 2, "ham": 1}


def test_a_count_that_is_nonsense_is_named_and_nothing_is_written(server, teacher, connect):
    client, message = admin(server), re.escape(PREFIX + SPAM) + '.* under "free"'
    for nonsense in ("many", "", "1.5", "-1", "1e3", "0x10", "nan", "inf", "9" * 20):
        client.hset(PREFIX + SPAM, "free", nonsense)
        before = dump(client)
        with pytest.raises(StreamNBError, match=message):
            teacher.teach(({"text": "lunch"}, "ham"), ({"id": 2, "text": "free"}, "spam"))
        for read in (connect(server.url).replica, teacher.store.snapshot):
            with pytest.raises(StreamNBError, match=message):
                read()
        assert dump(client) == before


@pytest.mark.parametrize(
    "table", [SPAM, "classes", "meta", "ledger", "ledger:by-age", "quality", "sizes", "tables"]
)
def test_a_key_of_the_wrong_type_is_named_and_a_backup_mends_it(server, teacher, table):
    client, backup = admin(server), teacher.store.snapshot()
    teacher.teach(({"text": "later"}, "other"))
    client.set(PREFIX + table, "text")
    before = dump(client)
    with pytest.raises(StreamNBError, match=re.escape(f"key {PREFIX}{table} is ")):
        teacher.teach(({"id": 2, "text": "free"}, "spam"))
    assert dump(client) == before

    teacher.store.restore(backup, overwrite=True)
    assert not client.exists(PREFIX + "counts:text:other")
    teacher.trainer.refresh()
    teacher.teach(({"id": 2, "text": "free"}, "spam"))
    assert teacher.classes == {"spam": 2, "ham": 1}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("DEL", PREFIX + "meta"), "meta is gone"),
        (("DEL", PREFIX + "tables"), "tables is gone"),
        (("HDEL", PREFIX + "meta", "stamp"), "lost its stamp"),
        (("HSET", PREFIX + "meta", "version", "new"), 'under "version"'),
        (("HSET", PREFIX + "meta", "format", "2"), "format '2'.*upgrade"),
        (("HSET", PREFIX + "meta", "spec", "{"), "`spec` .* is damaged"),
        (("HSET", PREFIX + SPAM, b"\xff", "1"), "not UTF-8"),
    ],
)
def test_a_damaged_model_is_not_loaded_but_can_be_dropped(server, teacher, connect, edit, message):
    admin(server).execute_command(*edit)
    with pytest.raises(StreamNBError, match=message):
        connect(server.url).replica()
    assert teacher.store.drop()
    assert admin(server).dbsize() == 0


def test_an_edit_to_meta_does_not_leave_a_learner_retrying_for_ever(server, teacher):
    admin(server).hset(PREFIX + "meta", "round", "3")
    teacher.teach(({"text": "free"}, "spam"))
    assert teacher.classes == {"spam": 2, "ham": 1}
    admin(server).hset(PREFIX + "meta", "round", "three")
    with pytest.raises(StreamNBError, match='under "round"'):
        teacher.teach(({"text": "free"}, "spam"))


def test_a_ledger_deleted_by_hand_has_all_its_room_again(server, connect):
    store, entry = create(connect(server.url)), shelved("x", 1)
    two = {LEDGER: Shelf(0, most_bytes=2 * shelf_bytes({"a": entry}))}
    store.write(Write(put={LEDGER: {"a": entry, "b": entry}}, shelves=two))
    admin(server).delete(PREFIX + LEDGER)
    store.write(Write(put={LEDGER: {"c": entry, "d": entry}}, shelves=two))
    assert set(read_all(store, LEDGER)) == {"c", "d"}


def test_a_full_redis_takes_no_part_of_a_write_but_can_be_pruned_and_dropped(server, connect):
    store, client = create(connect(server.url)), admin(server)
    store.write(batch(0, {f"word{n}": 1 + n % 2 for n in range(40_000)}))
    backup, before = store.snapshot(), dump(client)
    client.config_set("maxmemory", client.info()["used_memory"] - 500_000)
    with pytest.raises(Unavailable, match="is full"):
        store.write(batch(1, {"new": 1}))
    assert dump(client) == before
    assert connect(server.url).snapshot() == backup

    pruning.prune(store, store.replica(), pruning.plan(store.replica(), 1000))
    assert client.xlen(PREFIX + "changes") <= 2
    eventually(lambda: store.write(batch(1, {"new": 1})) is None)
    assert len(counts(store)[SPAM]) == 1001
    client.config_set("maxmemory", 1)
    assert store.drop()
    assert client.dbsize() == 0


def test_an_import_that_runs_out_of_memory_leaves_the_model_as_it_was(server, teacher):
    client, backup = admin(server), teacher.store.snapshot()
    backup[SPAM] = {f"word{n}": "1" for n in range(100_000)}
    before = dump(client)
    client.config_set("maxmemory", client.info()["used_memory"] + 3_000_000)
    with pytest.raises(Unavailable, match="is full"):
        teacher.store.restore(backup, overwrite=True)
    assert client.info("commandstats")["cmdstat_expire"]["calls"] > 3
    assert dump(client) == before


def test_an_import_whose_keys_were_evicted_leaves_the_model_as_it_was(server, teacher):
    client, backup = admin(server), teacher.store.snapshot()
    backup[SPAM] = {f"word{n}": "1" for n in range(200_000)}
    before = dump(client)
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("maxmemory", client.info()["used_memory"] + 2_500_000)
    with pytest.raises(StreamNBError, match="lost part of the import"):
        teacher.store.restore(backup, overwrite=True)
    assert dump(client) == before


def test_a_policy_that_could_evict_part_of_a_model_is_refused(start, connect):
    server = start(("--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", "HIDDEN"))
    with pytest.raises(StreamNBError, match=r"allkeys-lru.*noeviction"):
        connect(server.url)
    assert connect(server.url, writable=False).tables() == set()
