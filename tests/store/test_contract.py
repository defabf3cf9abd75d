"""What every store promises. `TEST_REDIS_SERVER` names the program that stands for Redis."""

from collections.abc import Callable, Iterator

import pytest

from stream_nb.errors import Conflict, NoModel, Stale, StreamNBError
from stream_nb.spec import Spec
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.remembered import Retention, retained_bytes, stamped
from stream_nb.store.schema import OFFSETS, TEXT, StoredTable
from tests.store.helpers import (
    BLOCKS,
    SPAM,
    adding,
    counts,
    create,
    learn,
    put,
    snapshot,
    stored_counts,
)
from tests.store.servers import cluster

ROOMY = Retention(oldest=0, most_bytes=10**9)


@pytest.fixture(scope="module", params=["memory", "file", "redis", "cluster"])
def kind(request, tmp_path_factory) -> Iterator[str]:
    """`memory`, `file`, or a server's URL."""
    directory = tmp_path_factory.mktemp("store")
    if request.param == "redis":
        yield request.getfixturevalue("shared_server").url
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


def remember(store: Store, times: dict[str, int], retention: Retention = ROOMY) -> None:
    store.remembered.put({id: stamped("x", at) for id, at in times.items()}, retention)


def test_an_empty_store(empty):
    store = empty()
    for call in (store.replica, lambda: snapshot(store), lambda: remember(store, {"a": 1})):
        with pytest.raises(NoModel):
            call()
    assert (
        store.read(OFFSETS, ["a"]) == store.read_all(OFFSETS) == store.remembered.get(["a"]) == {}
    )
    assert (store.tables(), store.size(OFFSETS), store.remembered.usage()) == (
        set(),
        0,
        (0, 0, None),
    )
    assert not store.backup.drop()


def test_a_model_is_created_once(store):
    epoch = store.replica().epoch
    with pytest.raises(Conflict):
        create(store, variant="bernoulli")
    assert store.replica().epoch == epoch


def test_counts_offsets_and_the_version_move_together(store):
    learn(learn(store, 0, {"free": 2, "prize": 1}), 1, {"free": 1})
    expected = {"classes": {"spam": 2}, SPAM: {"free": 3, "prize": 1}}
    assert counts(store) == stored_counts(store) == expected
    assert store.replica().version == 3
    assert store.tables() == {"meta", "classes", "offsets", SPAM}
    assert store.read(OFFSETS, ["labels:0", "labels:1"]) == {"labels:0": 2}


@pytest.mark.parametrize("offset", [0, 2], ids=["learned already", "from the future"])
def test_a_commit_that_expects_something_else_changes_nothing(store, offset):
    before = snapshot(learn(store, 0, {"free": 1}))
    with pytest.raises(Conflict) as caught:
        learn(store, offset, {"free": 1, "new": 1})
    assert not isinstance(caught.value, Stale)
    assert snapshot(store) == before
    assert counts(store) == stored_counts(store)


def test_only_one_commit_follows_a_version(store):
    first, second = (adding(store, {SPAM: {word: 1}}) for word in ("first", "second"))
    store.commit(first)
    for late in (first, second):
        with pytest.raises(Stale):
            store.commit(late)
    assert counts(store) == stored_counts(store) == {SPAM: {"first": 1}}


def test_a_commit_that_changes_nothing_only_checks(store):
    commit = Commit(learn(store, 0, {"free": 1}).replica())
    commit.expect(OFFSETS, {"labels:0": 1})
    store.commit(commit)
    assert store.replica().version == 2
    commit.expect(OFFSETS, {"labels:1": 7})
    with pytest.raises(Conflict):
        store.commit(commit)


def test_a_count_or_table_that_falls_to_zero_is_deleted(store):
    learn(store, 0, {"a": 2, "b": 1, "c": 1})
    store.commit(adding(store, {SPAM: {"a": -1, "b": -1, "c": -5, "never": -1}}))
    assert counts(store)[SPAM] == stored_counts(store)[SPAM] == {"a": 1}
    store.commit(adding(store, {SPAM: {"a": -1}, "classes": {"spam": -1}}))
    assert counts(store) == stored_counts(store) == {}
    assert store.tables() == {"meta", "offsets"}


def test_only_weights_go_below_zero(empty):
    store = create(empty(), variant="nbsvm")
    store.commit(adding(store, {"weights:text:spam": {"down": -300, "level": 2}}))
    store.commit(adding(store, {"weights:text:spam": {"level": -2}}))
    assert counts(store) == stored_counts(store) == {"weights:text:spam": {"down": -300}}


def test_large_commits_and_large_numbers_are_exact(store):
    words = {f"word{n}": 10**14 + n for n in range(12_000)}
    for _ in range(2):
        store.commit(adding(store, {SPAM: words}))
    assert counts(store) == stored_counts(store) == {SPAM: {w: 2 * n for w, n in words.items()}}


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
        learn(store, offset, dict.fromkeys(odd, offset + 1), label)
    expected = {f"counts:text:{label}": dict.fromkeys(odd, n) for n, label in enumerate(odd, 1)}
    assert counts(store) == stored_counts(store) == expected | {"classes": dict.fromkeys(odd, 1)}


def test_a_table_holds_any_bytes_until_they_are_deleted_or_cleared(store):
    values = {b"%c\r\n%d" % (n % 256, n): b"\xfe\0" * (n % 3) for n in range(5000)}
    values[b""] = b"\xff" * 2_000_000
    put(store, BLOCKS, values)
    assert store.read(BLOCKS, [*values, b"absent"]) == store.read_all(BLOCKS) == values
    assert store.size(BLOCKS) == len(values)

    commit = Commit(store.replica())
    commit.clear(BLOCKS)
    commit.put(BLOCKS, {b"a": b"1", b"b": b"2"})
    store.commit(commit)
    put(store, BLOCKS, dict.fromkeys([b"a", b"absent", b"never"]))
    assert (store.read_all(BLOCKS), store.tables()) == ({b"b": b"2"}, {"meta", "blocks"})
    put(store, BLOCKS, {b"b": None})
    assert store.tables() == {"meta"}


def test_a_value_that_its_table_cannot_read_is_named(store):
    put(store, StoredTable("offsets", TEXT, TEXT), {"labels:0": "07"})
    with pytest.raises(StreamNBError, match=r"'labels:0' in the model's `offsets`.* damaged"):
        store.read_all(OFFSETS)


def test_a_new_epoch_starts_a_new_replica(store):
    commit = Commit(store.replica())
    commit.meta.epoch, commit.meta.spec = "second", Spec.parse({"fields": {"title": "tokens"}})
    store.commit(commit)
    store.commit(adding(store, {"counts:title:spam": {"free": 1}}))
    assert (store.replica().epoch, counts(store)) == ("second", stored_counts(store))


def test_remembered_events_go_when_too_old_and_belong_to_no_version(store):
    remember(store, {"a": 10, "b": 20, "c": 30, "d": 35})
    remember(store, {"a": 40}, Retention(oldest=30, most_bytes=10**9))
    store.remembered.delete(["d", "never"])
    held = {"a": stamped("x", 40), "c": stamped("x", 30)}
    assert store.remembered.get("abcd") == held
    assert (store.remembered.usage(), store.replica().version) == ((2, retained_bytes(held), 30), 1)
    remember(store, {}, Retention(oldest=50, most_bytes=10**9))
    assert (store.remembered.usage(), store.tables()) == ((0, 0, None), {"meta"})


def test_the_oldest_remembered_events_go_to_keep_within_a_size(store):
    three = Retention(oldest=0, most_bytes=3 * retained_bytes({"a": stamped("x", 0)}))
    for at, id in enumerate("abcbbde"):
        remember(store, {id: at}, three)
    assert set(store.remembered.get("abcde")) == {"b", "d", "e"}
    remember(store, {f"id{n}": 100 + n for n in range(5000)})
    assert store.remembered.usage().entries == 5003


def test_one_scope_does_not_push_out_the_remembered_events_of_the_others(store, empty):
    six = Retention(0, 6 * retained_bytes({"a:0": stamped("x", 0)}), by_scope=True)
    remember(store, {"a:0": 1, "b::": 2}, six)
    for at in range(9):
        remember(store, {f"c:{at}": 10 + at, "b:1": 10 + at}, six)
    assert store.remembered.ids("") == {"a:0", "b::", "b:1", "c:6", "c:7", "c:8"}
    remember(store, {"d:0": 20}, six)
    assert store.remembered.ids("c:") == {"c:7", "c:8"}

    copy = empty("-copy")
    copy.backup.restore(store.backup.export(), overwrite=False)
    remember(copy, {"e:0": 21}, six)
    assert (copy.remembered.usage().entries, copy.remembered.ids("e:")) == (6, {"e:0"})

    store.remembered.delete(["c:7", "c:8"])
    remember(store, {f"e:{at}": 30 + at for at in range(5)}, six._replace(oldest=2))
    assert store.remembered.ids("") == {"b::", "b:1", "d:0", "e:2", "e:3", "e:4"}


def test_an_export_restores_under_another_name_with_a_new_epoch(store, empty):
    put(learn(store, 0, {"free": 1}), BLOCKS, {b"\xff": b"\0"})
    remember(store, {"b": 10, "a": 20})
    copy = empty("-copy")
    copy.backup.restore(store.backup.export(), overwrite=False)
    assert snapshot(copy) | {"meta": {}} == snapshot(store) | {"meta": {}}
    assert (copy.tables(), copy.remembered.usage()) == (store.tables(), store.remembered.usage())
    assert copy.replica().version == store.replica().version
    assert copy.replica().epoch != store.replica().epoch

    learn(copy, 1, {"free": 1})
    remember(copy, {"c": 30}, Retention(0, store.remembered.usage().bytes))
    assert (counts(copy)[SPAM], counts(store)[SPAM]) == ({"free": 2}, {"free": 1})
    assert set(copy.remembered.get("abc")) == {"a", "c"}


def test_restoring_overwrites_only_when_told_and_keeps_remembered_events(store):
    remember(learn(store, 0, {"free": 1}), {"old": 1})
    backup = list(store.backup.export())
    put(learn(store, 1, {"lunch": 1}, "ham"), BLOCKS, {b"a": b"1"})
    remember(store, {"new": 5}, Retention(oldest=2, most_bytes=10**9))
    with pytest.raises(StreamNBError, match="--overwrite"):
        store.backup.restore(backup, overwrite=False)
    assert counts(store)["classes"] == {"spam": 1, "ham": 1}

    store.backup.restore(backup, overwrite=True)
    assert counts(store) == stored_counts(store) == {"classes": {"spam": 1}, SPAM: {"free": 1}}
    assert (store.size(BLOCKS), list(store.remembered.get(["old", "new"]))) == (0, ["new"])
    assert store.read_all(OFFSETS) == {"labels:0": 1}


def test_a_restore_that_breaks_off_leaves_the_model_as_it_was(store):
    def half_of_a_backup():
        yield from backup[:2]
        raise StreamNBError("cut short")

    backup = list(learn(store, 0, {"free": 1}).backup.export())
    before = snapshot(learn(store, 1, {"lunch": 1}))
    with pytest.raises(StreamNBError, match="cut short"):
        store.backup.restore(half_of_a_backup(), overwrite=True)
    assert snapshot(store) == before


def test_a_dropped_model_leaves_nothing_behind_and_spares_others(store, empty):
    other = create(empty("-other"))
    remember(learn(store, 0, {"free": 1}), {"id": 1})
    epoch, planned = store.replica().epoch, adding(store, {SPAM: {"late": 1}})
    assert store.backup.drop()
    assert store.backup.was_dropped()
    with pytest.raises(Stale):
        store.commit(planned)
    with pytest.raises(NoModel):
        store.replica()
    assert create(store).replica().epoch != epoch
    assert (store.tables(), store.remembered.usage()) == ({"meta"}, (0, 0, None))
    assert other.replica().version == 1
