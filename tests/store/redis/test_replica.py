"""A replica is always exactly one version of what Redis holds."""

import random
import threading

import pytest

from stream_nb.errors import Conflict, NoModel, Unavailable
from stream_nb.store.cells import Delta
from stream_nb.store.protocol import Write
from stream_nb.store.redis import keys
from tests.store.helpers import SPAM, batch, counts, create, stored_counts
from tests.store.servers import admin

FEED = "snb:{m}:changes"


def test_what_is_loaded_under_writes_is_one_exact_version(server, connect, monkeypatch):
    monkeypatch.setattr(keys, "PAGE", 50)
    learner, rng = create(connect(server.url)), random.Random(0)
    tables = {f"counts:text:{label}": {f"w{n}": 1 for n in range(700)} for label in "abc"}
    learner.write(Write(add=Delta(cells=tables)))
    changes, stop = [], threading.Event()

    def write_until_stopped() -> None:
        while not stop.is_set():
            table = f"counts:text:{rng.choice('abcd')}"
            amounts = {f"w{rng.randrange(900)}": rng.choice([-1, 1, 2]) for _ in range(30)}
            changes.append((table, amounts))
            learner.write(Write(add=Delta(cells={table: amounts})))

    def at(version: int) -> dict[str, dict[str, int]]:
        expected = {table: dict(cells) for table, cells in tables.items()}
        for table, amounts in changes[: version - 2]:
            cells = expected.setdefault(table, {})
            cells |= {word: max(cells.get(word, 0) + n, 0) for word, n in amounts.items()}
        return {t: {w: n for w, n in cells.items() if n} for t, cells in expected.items()}

    writer = threading.Thread(target=write_until_stopped)
    writer.start()
    try:
        loads, overlaps = [], 0
        while overlaps < 5 and writer.is_alive():
            scorer, before = connect(server.url), len(changes)
            replica, snapshot = scorer.replica(), scorer.snapshot()
            overlaps += len(changes) > before + 6
            loads.append((replica.version, replica.tables.flat()))
            exported = {
                t: {w: int(n) for w, n in v.items()} for t, v in snapshot.items() if ":" in t
            }
            loads.append((int(snapshot["meta"]["version"]), exported))
    finally:
        stop.set()
        writer.join()
    for version, loaded in loads:
        assert loaded == at(version)
    assert counts(scorer) == stored_counts(learner) == at(len(changes) + 2)


def test_the_feed_is_capped_and_a_replica_that_falls_out_of_it_reloads(server, connect):
    learner, scorer = create(connect(server.url), budget=1000), connect(server.url)
    first = scorer.replica()
    for offset in range(30):
        learner.write(batch(offset, {f"{n:0100}": 1 for n in range(offset, offset + 1000)}))
    assert admin(server).memory_usage(FEED, samples=0) < 1_300_000
    assert counts(scorer) == stored_counts(learner)
    assert scorer.replica() is not first


@pytest.mark.parametrize(
    "edit", [f"DEL {FEED}", f"SET {FEED} text", f"XADD {FEED} * a b", f"XTRIM {FEED} MAXLEN 0"]
)
def test_a_feed_that_was_edited_mends_itself(server, connect, edit):
    learner, scorer = create(connect(server.url)), connect(server.url)
    scorer.replica()
    learner.write(batch(0, {"before": 1}))
    admin(server).execute_command(*edit.split())
    learner.write(batch(1, {"after": 1}))
    assert counts(scorer)[SPAM] == {"before": 1, "after": 1}


@pytest.mark.parametrize("writes_since", [0, 1, 2, 3])
def test_redis_goes_back_and_then_forward_again(start, connect, writes_since):
    server = start(("--appendonly", "no", "--save", ""))
    learner, scorer = create(connect(server.url)), connect(server.url)
    learner.write(batch(0, {"saved": 1}))
    admin(server).save()
    for offset in (1, 2):
        learner.write(batch(offset, {"lost": 1}))
    assert counts(scorer)[SPAM] == {"saved": 1, "lost": 2}

    server.kill()
    server.start()
    with pytest.raises(Conflict):
        learner.write(batch(3, {"too far": 1}))
    for offset in range(1, 1 + writes_since):
        learner.write(batch(offset, {"saved": 1}))
    assert counts(scorer)[SPAM] == {"saved": 1 + writes_since}


def test_a_replica_follows_an_import_and_a_drop(server, connect):
    learner, scorer = create(connect(server.url)), connect(server.url)
    learner.write(batch(0, {"free": 1}))
    backup = learner.snapshot()
    learner.write(batch(1, {"regretted": 1}))
    old = scorer.replica()
    learner.restore(backup, overwrite=True)
    learner.write(batch(1, {"free": 1}))
    assert counts(scorer)[SPAM] == {"free": 2}
    assert old.tables.flat()[SPAM] == {"free": 1, "regretted": 1}
    learner.drop()
    with pytest.raises(NoModel):
        scorer.replica()


def test_a_refresh_costs_what_changed_whatever_the_vocabulary(server, connect):
    client, costs = admin(server), []
    for name, vocabulary in (("small", 20), ("large", 20_000)):
        learner, scorer = create(connect(server.url, name)), connect(server.url, name)
        learner.write(batch(0, {f"word{n}": 1 for n in range(vocabulary)}))
        scorer.replica()
        learner.write(batch(1, {"free": 1}))
        client.config_resetstat()
        assert counts(scorer)[SPAM]["free"] == 1
        scorer.replica()
        stats = client.info("commandstats", "stats")
        assert stats["total_net_output_bytes"] < 1000
        costs.append([stats[f"cmdstat_{command}"]["calls"] for command in ("hmget", "xrange")])
        costs[-1].append(stats["total_commands_processed"] - 1)  # less the one that reset them
    assert costs == [[2, 1, 3], [2, 1, 3]]


def test_a_model_that_is_being_created_and_dropped_never_looks_damaged(server, connect):
    learner, scorer, stop = connect(server.url), connect(server.url), threading.Event()

    def churn() -> None:
        while not stop.is_set():
            create(learner).drop()

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        outcomes = []
        while writer.is_alive() and (len(outcomes) < 500 or len(set(outcomes)) < 2):
            try:
                outcomes.append(scorer.replica().version)
            except (NoModel, Unavailable):
                outcomes.append(None)
    finally:
        stop.set()
        writer.join()
    assert set(outcomes) == {None, 1}
