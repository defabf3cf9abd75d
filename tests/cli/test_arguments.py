"""Odd arguments get an answer or a message, and leave nothing behind."""

import pytest

from stream_nb.errors import StreamNBError
from tests.cli.running import EVENTS, lines, run, written

LATIN_1 = "caf\udce9"  # as Python reads those bytes under UTF-8


def test_broken_unicode_is_read_as_it_is_in_an_event(tmp_path):
    store = "--store", tmp_path / f"{LATIN_1}.snb"
    events = [{"id": f"{LATIN_1}{n}", LATIN_1: e["text"], **e} for n, e in enumerate(EVENTS)]
    run("train", written(tmp_path / "events", events), "--text", LATIN_1, *store)

    assert store[1].exists()
    assert lines("inspect", "--token", LATIN_1, "--json", *store)[0]["token"] == "caf\ufffd"
    assert "its counts in spam" in run("forget", "--id", f"{LATIN_1}0", *store).output


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "there is no file"), (".", "a directory"), ("x" * 300, "too long")],
    ids=["absent", "directory", "long"],
)
def test_no_model_is_made_for_a_file_that_is_not_there(tmp_path, name, cause):
    with pytest.raises(StreamNBError, match=cause):
        run("train", tmp_path / name, "--store", tmp_path / "model.snb")
    assert not (tmp_path / "model.snb").exists()


def test_a_share_just_below_zero_prunes_nothing(tmp_path):
    store = "--store", tmp_path / "model.snb"
    run("train", written(tmp_path / "events", EVENTS), *store)
    assert run("prune", "--keep=-0.1%", *store).exit_code == 2
