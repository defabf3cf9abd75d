"""What every store promises."""

from collections.abc import Callable, Iterator

import pytest

from deploy.local import RedisServer
from stream_nb.errors import Conflict, NoModel, StreamNBError
from stream_nb.store.cells import Delta
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import (
    BORN,
    LEDGER,
    OFFSETS,
    REMEMBERED,
    Shelf,
    Store,
    Write,
    read_all,
    shelf_bytes,
    shelved,
)
from tests.servers import running
from tests.store.helpers import SPAM, batch, counts, create, stored_counts
from tests.store.servers import PROGRAM, cluster

ROOMY = Shelf(oldest=0, most_bytes=10**9)


@pytest.fixture(scope="module", params=["memory", "file", "redis", "cluster"])
def kind(request, tmp_path_factory) -> Iterator[str]:
    """`memory`, `file`, or a server's URL."""
    directory = tmp_path_factory.mktemp("store")
    if request.param == "redis":
        with running(RedisServer(directory, program=PROGRAM)) as server:
            yield server.url
    elif request.param == "cluster":
        with cluster(directory) as nodes:
            yield nodes[0].url
    else:
        yield request.param


@pytest.fixture
def empty(kind, connect, name, tmp_path) -> Callable[..., Store]:
    def open_(suffix: str = "") -> Store:
        if kind == "memory":
            return MemoryStore(name + suffix)
        return connect(tmp_path / f"model{suffix}" if kind == "file" else kind, name + suffix)

    return open_


@pytest.fixture
def store(empty) -> Store:
    return create(empty())


def adding(table: str, amounts: dict[str, int], **more: object) -> Write:
    return Write(add=Delta(cells={table: amounts}), **more)


def shelving(times: dict[str, int], limits: Shelf = ROOMY, shelf: str = LEDGER) -> Write:
    entries = {name: shelved("x", at) for name, at in times.items()}
    return Write(put={shelf: entries}, shelves={shelf: limits})


def test_an_empty_store(empty):
    store = empty()
    for call in (store.replica, store.snapshot):
        with pytest.raises(NoModel):
            call()
    assert store.read({OFFSETS: ["a"], SPAM: ["b"]}) == {OFFSETS: {"a": None}, SPAM: {"b": None}}
    assert (store.tables(), store.size(LEDGER), store.oldest(LEDGER)) == (set(), 0, None)
    assert not store.drop()


def test_counts_offsets_and_the_version_move_together(store):
    store.write(batch(0, {"free": 2, "prize": 1}))
    store.write(batch(1, {"free": 1}))
    expected = {"classes": {"spam": 2}, SPAM: {"free": 3, "prize": 1}}
    assert counts(store) == stored_counts(store) == expected
    assert store.replica().version == 3
    assert store.tables() == {"meta", "classes", OFFSETS, SPAM}
    assert store.read({SPAM: ["free", "lunch"], OFFSETS: ["labels:0"], LEDGER: []}) == {
        SPAM: {"free": "3", "lunch": None},
        OFFSETS: {"labels:0": "2"},
        LEDGER: {},
    }


@pytest.mark.parametrize("offset", [0, 2], ids=["sent again", "from the future"])
def test_a_write_that_expects_something_else_changes_nothing(store, offset):
    store.write(batch(0, {"free": 1}))
    before = store.snapshot()
    with pytest.raises(Conflict):
        store.write(batch(offset, {"free": 1, "new": 1}))
    assert store.snapshot() == before


def test_a_count_or_table_that_falls_to_zero_is_deleted(store):
    store.write(batch(0, {"a": 2, "b": 1, "c": 1}))
    store.write(adding(SPAM, {"a": -1, "b": -1, "c": -5, "never": -1}))
    assert counts(store)[SPAM] == stored_counts(store)[SPAM] == {"a": 1}
    store.write(Write(put={SPAM: {"a": None}, "classes": {"spam": None}}))
    assert counts(store) == {}
    assert store.tables() == {"meta", OFFSETS}


def test_only_weights_go_below_zero(empty):
    store = create(empty(), variant="nbsvm")
    store.write(adding("weights:text:spam", {"down": -3, "level": 2}))
    store.write(adding("weights:text:spam", {"level": -2}))
    assert counts(store) == stored_counts(store) == {"weights:text:spam": {"down": -3}}


def test_large_writes_and_large_numbers_are_exact(store):
    words = {f"word{n}": 10**14 + n for n in range(12_000)}
    for _ in range(2):
        store.write(Write(add=Delta({SPAM: words})))
    doubled = {word: 2 * count for word, count in words.items()}
    assert counts(store) == stored_counts(store) == {SPAM: doubled}
    assert store.read({SPAM: list(words)})[SPAM] == {w: str(n) for w, n in doubled.items()}


def test_odd_names_stay_apart(store):
    odd = [
        "a:b",
        "{m}",
        "}",
        "*",
        " ",
        "a\r\nb",
        "\0",
        "0",
        "false",
        "信用卡",
        "🙂",
        "%3A",
        "by-age",
    ]
    for offset, label in enumerate(odd):
        store.write(batch(offset, dict.fromkeys(odd, offset + 1), label))
    expected = {f"counts:text:{label}": dict.fromkeys(odd, n) for n, label in enumerate(odd, 1)}
    assert counts(store) == stored_counts(store) == expected | {"classes": dict.fromkeys(odd, 1)}


def test_births_are_noted_once_pruning_has_begun(store):
    store.write(adding(SPAM, {"old": 1}))
    store.write(adding(SPAM, {"old": 1, "young": 1, "brief": 1}, round=1))
    store.write(adding(SPAM, {"young": 1, "brief": -1, "younger": 1}, round=2))
    assert read_all(store, BORN + SPAM) == {"young": "1", "younger": "2"}


def test_a_shelf_drops_what_is_too_old(store):
    store.write(shelving({"a": 10, "b": 20, "c": 30}))
    store.write(shelving({"a": 40}, Shelf(oldest=30, most_bytes=10**9)))
    assert set(read_all(store, LEDGER)) == {"c", "a"}
    assert (store.size(LEDGER), store.oldest(LEDGER)) == (2, 30)


def test_a_shelf_drops_its_oldest_to_stay_within_its_size(store):
    three = Shelf(oldest=0, most_bytes=3 * shelf_bytes({"a": shelved("x", 0)}))
    for at, name in enumerate("abcbbde"):
        store.write(shelving({name: at}, three))
    assert set(read_all(store, LEDGER)) == {"b", "d", "e"}


def test_a_write_that_is_not_versioned_keeps_the_version(store):
    write = shelving({"t-81": 5}, shelf=REMEMBERED)
    write.versioned = False
    store.write(write)
    assert (store.replica().version, store.size(REMEMBERED)) == (1, 1)


def test_a_snapshot_restores_under_another_name_with_a_new_epoch(store, empty):
    store.write(batch(0, {"free": 1}))
    store.write(shelving({"b": 10, "a": 20}))
    copy = empty("-copy")
    copy.restore(store.snapshot(), overwrite=False)
    assert copy.snapshot() | {"meta": {}} == store.snapshot() | {"meta": {}}
    assert copy.replica().version == store.replica().version
    assert copy.replica().epoch != store.replica().epoch

    copy.write(batch(1, {"free": 1}))
    copy.write(shelving({"c": 30}, Shelf(0, most_bytes=2 * shelf_bytes({"a": shelved("x", 0)}))))
    assert (counts(copy)[SPAM], counts(store)[SPAM]) == ({"free": 2}, {"free": 1})
    assert set(read_all(copy, LEDGER)) == {"a", "c"}


def test_restoring_overwrites_only_when_told_and_keeps_remembered_events(store):
    store.write(batch(0, {"free": 1}))
    snapshot = store.snapshot()
    store.write(batch(1, {"lunch": 1}, "ham"))
    store.write(shelving({"key": 1}))
    store.write(shelving({"t-81": 5}, shelf=REMEMBERED))
    with pytest.raises(StreamNBError, match="--overwrite"):
        store.restore(snapshot, overwrite=False)
    assert counts(store)["classes"] == {"spam": 1, "ham": 1}

    store.restore(snapshot, overwrite=True)
    assert counts(store) == stored_counts(store) == {"classes": {"spam": 1}, SPAM: {"free": 1}}
    assert (store.oldest(LEDGER), store.oldest(REMEMBERED)) == (None, 5)
    assert read_all(store, OFFSETS) == {"labels:0": "1"}


def test_a_dropped_model_leaves_nothing_behind_and_spares_others(store, empty):
    other = create(empty("-other"))
    store.write(batch(0, {"free": 1}))
    store.write(shelving({"key": 1}))
    epoch = store.replica().epoch
    assert store.drop()
    with pytest.raises(NoModel):
        store.replica()
    assert create(store).replica().epoch != epoch
    assert (store.tables(), store.oldest(LEDGER)) == ({"meta"}, None)
    assert other.replica().version == 1
