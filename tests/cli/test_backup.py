import gzip
import json
import stat
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner, Result

from stream_nb.cli import application
from stream_nb.errors import NoModel, StreamNBError
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from tests.store.helpers import SPAM, counts, create, learn, snapshot

WORDS = {f"word{n}": n for n in range(1, 21)}


@pytest.fixture
def store(redis_url, name) -> Iterator[Store]:
    with closing(open_store(redis_url, name, writable=True)) as store:
        learn(create(store), 0, WORDS)
        yield store


@pytest.fixture
def run(redis_url, name) -> Callable[..., Result]:
    def run_(*arguments: object, answer: str = "") -> Result:
        env = {"STREAM_NB_STORE": redis_url, "STREAM_NB_MODEL": name}
        words = list(map(str, arguments))
        return CliRunner().invoke(
            application(), words, input=answer, env=env, catch_exceptions=False
        )

    return run_


@pytest.fixture
def backup(store, run, tmp_path) -> Path:
    assert "at version 2, with 1 event." in run("export", tmp_path / "backup.snb").stdout
    return tmp_path / "backup.snb"


def test_an_export_is_private_and_works_as_a_store(store, backup):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert counts(open_store(str(backup), "default", writable=False)) == counts(store)


def test_export_replaces_a_model_file_and_no_other(store, run, backup):
    learn(store, 1, {"free": 1})
    report = json.loads(run("export", backup, "--json").stdout)
    assert report == {"model": store.name, "version": 3, "events": 2}
    backup.write_text("notes")
    with pytest.raises(StreamNBError, match="left alone"):
        run("export", backup)
    assert backup.read_text() == "notes"


def test_a_missing_model_is_not_exported(run, tmp_path):
    with pytest.raises(NoModel):
        run("export", tmp_path / "backup.snb")
    assert not list(tmp_path.iterdir())


def test_import_rolls_back_only_when_told_and_learning_resumes(store, run, backup):
    learn(store, 1, {"regretted": 1})
    with pytest.raises(StreamNBError, match="--overwrite"):
        run("import", backup)
    assert "regretted" in counts(store)[SPAM]
    run("import", backup, "--overwrite")
    learn(store, 1, {"free": 1})
    assert counts(store)[SPAM] == WORDS | {"free": 1}


@pytest.mark.parametrize("into", ["redis", "file"])
def test_import_under_another_name(store, run, backup, redis_url, tmp_path, into):
    location, name = redis_url if into == "redis" else str(tmp_path / "copy"), f"{store.name}-copy"
    assert f"Imported {name}" in run("import", backup, "--model", name, "--store", location).stdout
    with closing(open_store(location, name, writable=True)) as copy:
        assert counts(copy) == counts(store)


def test_a_damaged_file_is_not_imported(store, run, backup):
    before = snapshot(store)
    backup.write_bytes(backup.read_bytes()[:-9])
    with pytest.raises(StreamNBError, match="is damaged"):
        run("import", backup, "--overwrite")
    assert snapshot(store) == before


@pytest.mark.parametrize(("keep", "left"), [([], 18), (["--keep", "25%"], 5), (["--keep", 3], 3)])
def test_prune_does_what_its_dry_run_says(store, run, keep, left):
    expected = {"features": 20 - left, "before": 20, "after": left}
    assert json.loads(run("prune", *keep, "--dry-run", "--json").stdout).items() > expected.items()
    assert counts(store)[SPAM] == WORDS
    assert f"leaving {left} of 20" in run("prune", *keep).stdout
    assert counts(store)[SPAM] == dict(list(WORDS.items())[-left:])
    assert "Nothing to prune" in run("prune", "--keep", left).stdout


@pytest.mark.parametrize("keep", ["some", "-1", "0.5", "nan%", "inf%", "%"])
def test_prune_refuses_a_target_that_it_cannot_read(store, run, keep):
    assert run("prune", "--keep", keep).exit_code == 2
    assert counts(store)[SPAM] == WORDS


def test_drop_asks_first(store, run):
    assert run("drop", answer="n\n").exit_code == 1
    assert store.tables()
    assert run("drop", answer="y\n").exit_code == 0
    assert not store.tables()
    with pytest.raises(NoModel):
        run("drop", "--yes")


def test_a_damaged_store_file_can_be_replaced_or_dropped(store, run, backup, tmp_path):
    path, damaged = tmp_path / "model.snb", backup.read_bytes()[:-20]
    path.write_bytes(damaged)
    with pytest.raises(StreamNBError, match="is damaged"):
        run("import", backup, "--store", path)
    run("import", backup, "--store", path, "--overwrite")
    assert counts(open_store(str(path), "default", writable=False)) == counts(store)

    path.write_bytes(damaged)
    report = json.loads(run("drop", "--yes", "--json", "--store", path).stdout)
    assert (report, path.exists()) == ({"model": store.name, "dropped": True}, False)


@pytest.mark.parametrize("content", [b"notes", gzip.compress(b"notes", mtime=0)])
def test_a_store_file_that_is_no_model_is_left_alone(run, backup, tmp_path, content):
    path = tmp_path / "notes"
    path.write_bytes(content)
    for command in (["import", backup, "--overwrite"], ["drop", "--yes"]):
        with pytest.raises(StreamNBError, match="not a stream-nb model"):
            run(*command, "--store", path)
    assert path.read_bytes() == content
