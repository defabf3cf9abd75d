import re

import pytest
import redis

from stream_nb import StreamNBError
from tests.cli.running import EVENTS, run, written


def accuracies(shown):
    return [float(percent) for percent in re.findall(r"([\d.]+)%  █", shown)]


def test_bare_it_runs_embedded_on_a_sample_that_it_calls_synthetic():
    shown = run("demo").stdout
    first, *_, last = accuracies(shown)

    assert first < 60 < 90 < last
    assert all(word in shown for word in ("synthetic", "embedded", "redis-cli HGET", "serve"))


def test_on_real_servers_it_shows_the_same_and_drops_its_model(tmp_path, kafka, redis_url):
    run("demo", "--save-sample", sample := tmp_path / "tickets.csv")
    shown = run("demo", sample, "--kafka", kafka, "--store", redis_url).stdout
    model = re.search(r"snb:\{(demo-\w+)\}", shown)[1]

    assert accuracies(shown) == accuracies(run("demo").stdout)
    assert not redis.Redis.from_url(redis_url).keys(f"*{model}*")


def test_a_file_with_one_class_is_refused(tmp_path):
    with pytest.raises(StreamNBError, match="two classes"):
        run("demo", written(tmp_path / "f", EVENTS[:3] * 5))


def test_the_sample_never_replaces_a_file(tmp_path):
    path = written(tmp_path / "f", EVENTS)
    with pytest.raises(StreamNBError, match="File exists"):
        run("demo", "--save-sample", path)
    assert "prize" in path.read_text()
