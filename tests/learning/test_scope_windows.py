"""A scope's window holds what a model of its own would, whatever the other scopes do."""

import random

import pytest

from stream_nb import Classifier
from stream_nb.errors import StreamNBError
from stream_nb.kernels.ledger import SUBTRACT
from stream_nb.learning import scope_windows
from stream_nb.learning.trainer import Trainer
from stream_nb.learning.writer import Writer
from stream_nb.repair import classes, forget
from stream_nb.repair.scopes import erase_scope
from stream_nb.spec import AS_STORED
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import now
from stream_nb.store.schema import WINDOW_DUE, WINDOW_EVENTS, WINDOW_ORDER, WINDOW_SCOPES
from tests.learning.helpers import DAY, START, coming_from, prune, teacher_of
from tests.model.tenants import TENANT

TABLES = WINDOW_SCOPES, WINDOW_EVENTS, WINDOW_ORDER, WINDOW_DUE


@pytest.fixture
def store(reach):
    return reach()


def records(scope, numbers, labels="xyz", at=None):
    """Event n has a word of its own, and comes on day n."""
    made = []
    for n in numbers:
        time = at or START + n * DAY
        event = {TENANT: scope, "id": n, "text": f"shared only{n}", "at": time}
        made.append((event, labels[n % len(labels)], time))
    return made


def alike(shared, scope, alone):
    assert {n[2:]: c for n, c in shared.classes.items() if n[0] == scope} == alone.classes
    for label in alone.classes:
        assert shared.words(f"{scope}:{label}") == alone.words(label)


def kept(store):
    return b" ".join(each.content for each in store.read_all(WINDOW_EVENTS).values())


WINDOWS = pytest.mark.parametrize(
    "spec", [{"window": 30}, {"window": "30d"}, {"window": "30d", "time": "at"}], ids=str
)


@WINDOWS
def test_it_is_that_of_a_model_of_its_own_through_corrections_and_changes_of_class(store, spec):
    spec, dice = spec | {"identity": "id"}, random.Random(0)
    shared = teacher_of(store, scope=TENANT, **spec)
    alone = {scope: teacher_of(MemoryStore(), **spec) for scope in "ab"}
    for turn in range(10):
        labels = "xyz" if turn < 5 else "x" if turn < 7 else "xw"
        batch = {"a": records("a", range(9 * turn, 9 * turn + 9), labels)}
        batch["b"] = records("b", range(4 * turn, 4 * turn + 4))
        for scope, some in batch.items():
            for event, _, _ in records(scope, dice.sample(range(some[-1][0]["id"]), 2)):
                some.append((event, dice.choice(["x", None]), some[-1][2]))
            alone[scope].teach(*some)
        shared.teach(*batch["b"][:2], *batch["a"], *batch["b"][2:])
        for old, new in [("y", "x"), ("z", None)] if turn == 4 else []:
            classes.apply(store, classes.preview(store, [old], new, scope="a"))
            classes.apply(alone["a"].store, classes.preview(alone["a"].store, [old], new))
        for scope in alone:
            alike(shared, scope, alone[scope])
    assert "only0" not in shared.words("b:x")


@pytest.mark.parametrize("time", [None, "at"])
def test_an_odd_clock_expires_only_its_own_scope(time):
    teacher = teacher_of(MemoryStore(), scope=TENANT, window="30d", time=time)
    teacher.teach(*records("a", range(9), "x"), *records("b", range(9), "x"))
    teacher.teach(*records("b", range(10, 16), "x", at=now()))
    teacher.teach(*records("a", [9], "x"))
    assert teacher.classes == {"a:x": 10, "b:x": 6}


def test_an_undo_takes_an_event_with_no_id_out_of_its_slice():
    teacher = teacher_of(MemoryStore(), scope=TENANT, window="30d")
    record = {TENANT: "a", "text": "shared undone"}, "x"
    teacher.teach(record, record, *records("a", [20], "x"))
    teacher.learn([coming_from(teacher.labelled(*record), action=SUBTRACT)])
    assert teacher.words("a:x") == {"shared": 2, "undone": 1, "only20": 1}
    teacher.teach(*records("a", [40, 41, 42], "y"))
    assert teacher.words("a:x") == {"shared": 1, "only20": 1}


def test_an_expiry_that_is_killed_after_any_commit_is_finished(store, monkeypatch):
    monkeypatch.setattr(scope_windows, "STEP", 3)
    teacher, send, kills = teacher_of(store, scope=TENANT, window=5), Writer.send, 0
    teacher.teach(*records("a", range(5), "x"), *records("b", range(5), "x"))
    later = *records("a", range(5, 10), "x"), *records("b", range(5, 9), "x")
    teacher.learn([teacher.labelled(*record) for record in later])

    def send_and_die(writer, commit):
        send(writer, commit)
        raise StreamNBError("killed")

    monkeypatch.setattr(Writer, "send", send_and_die)
    while store.size(WINDOW_DUE):
        with pytest.raises(StreamNBError, match="killed"):
            Trainer(store, AS_STORED).tidy()
        kills += 1
    assert kills == 3
    assert teacher.words("b:x") == {"shared": 5} | {f"only{n}": 1 for n in range(4, 9)}
    assert teacher.classes == {"a:x": 5, "b:x": 5}


def test_a_commit_touches_only_the_scopes_of_its_labels(monkeypatch):
    teacher = teacher_of(store := MemoryStore(), scope=TENANT, window=2)
    teacher.teach(*(record for scope in range(300) for record in records(scope, range(2))))
    entries, read, scan = [], store._read, store._scan
    names = {table.name for table in TABLES}

    def reading(table, wanted):
        entries.extend(wanted if table in names else ())
        return read(table, wanted)

    def scanning(table):
        entries.extend(name for page in scan(table) for name in page if table in names)
        return scan(table)

    monkeypatch.setattr(store, "_read", reading)
    monkeypatch.setattr(store, "_scan", scanning)
    puts = teacher.teach(*records(7, [2])).commit.puts
    assert [len(puts[table.name]) for table in TABLES] == [1, 1, 1, 1]
    assert len({name[:8] for name in entries}) == 1
    assert sum(teacher.classes.values()) == 600


@WINDOWS
def test_nothing_is_kept_of_what_is_forgotten_retired_or_erased(store, spec, monkeypatch):
    monkeypatch.setattr(scope_windows, "STEP", 7)
    teacher = teacher_of(store, scope=TENANT, identity="id", **spec)
    teacher.teach(*records("b", [300]))
    before = [store.read_all(table) for table in TABLES]
    teacher.teach(*records("a", range(100, 130)))
    teacher.learn([teacher.labelled(*record) for record in records("a", range(130, 150))])
    assert all(b"only%d" % n in kept(store) for n in (101, 140, 141, 142))

    requests = [forget.Request("a:101"), forget.Request("a:141")]
    assert [each.counts for each in forget.find(store, requests).traces] == [[], ["x"]]
    forget.erase(store, requests)
    classes.apply(store, classes.preview(store, ["z"], None, scope="a"))
    assert [b"only%d" % n in kept(store) for n in (101, 140, 141, 142)] == [False] * 3 + [True]

    erase_scope(store, "a")
    assert [store.read_all(table) for table in TABLES] == before
    teacher.trainer.refresh()
    teacher.teach(*records("a", range(3), "x"))
    assert teacher.classes == {"a:x": 3, "b:x": 1}


def test_the_library_keeps_each_scopes_last_tags():
    model = Classifier(scope=TENANT, multilabel=True, window=2)
    model.learn_many([{TENANT: "a", "text": tag} for tag in "pq"], [["p"], ["q"]])
    for tag in "pqrs":
        model.learn_one({TENANT: "b", "text": tag}, [tag])
    known = model.predict_proba_many([{TENANT: scope, "text": "p"} for scope in "ab"])
    assert list(map(sorted, known)) == [["p", "q"], ["r", "s"]]


def test_an_event_that_expires_takes_nothing_that_was_counted_since_a_pruning():
    teacher = teacher_of(MemoryStore(), scope=TENANT, window=2)
    teacher.teach(*records("a", [0], "x"))
    prune(teacher.trainer, 0)
    teacher.teach(*records("a", [1, 2], "x"))
    assert teacher.words("a:x") == {"shared": 2, "only1": 1, "only2": 1}
