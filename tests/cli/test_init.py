import tomllib

import pytest

from stream_nb import StreamNBError
from stream_nb.analysis import sampling
from tests.model.helpers import command, evaluated, generated, written

RICH = {"type": "text", "rich": True}


@pytest.fixture
def proposed(tmp_path):
    def run(*arguments):
        (tmp_path / "spec.toml").write_bytes(command("init", *arguments).stdout_bytes)
        return tmp_path / "spec.toml"

    return run


def test_the_sample_covers_a_file_that_is_sorted_by_label(tmp_path, proposed):
    events = [{"équipe": e["label"], "mail": {"body": e["text"]}} for e in generated(400)]
    path = written(tmp_path / "events", sorted(events, key=lambda event: event["équipe"]))
    spec = proposed(path, "--sample", 50)
    assert tomllib.loads(spec.read_text("utf-8")) == {
        "label": "équipe",
        "fields": {"mail.body": RICH},
    }
    assert evaluated(path, path, "--spec", spec)["accuracy"] > 0.9


def test_a_label_that_is_in_doubt_must_be_named(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("Team,Plan,Body\n" + "a,x,one two\nb,y,three four\na,y,five\n" * 5)
    with pytest.raises(StreamNBError, match=r"any of 'Team', 'Plan'.*pass --label"):
        command("init", path)
    spec = tomllib.loads(command("init", path, "--label", "Plan").stdout)
    assert spec == {"label": "Plan", "fields": {"Team": "category", "Body": RICH}}


def test_it_says_what_it_leaves_out(tmp_path):
    path = tmp_path / "events.csv"
    rows = (f"{'ab'[n % 2]};order {n};{n},5;EUR\n" for n in range(30))
    path.write_text("label;text;amount;currency\n" + "".join(rows))
    result = command("init", path)
    assert tomllib.loads(result.stdout)["fields"].keys() == {"text", "amount"}
    assert '# currency = "category"  # the same in every row' in result.stdout
    assert "Left out 'currency'" in result.stderr


@pytest.mark.parametrize(("name", "events"), [("spam.csv", 5572), ("SMSSpamCollection", 5574)])
def test_files_as_people_save_them(dataset, proposed, name, events):
    path = dataset(f"raw/{name}")
    report = evaluated(path, "--spec", proposed(path), "--batch", 3000)
    assert (report["events"], report["bad"]) == (events, 0)
    assert list(report["classes"]) == ["ham", "spam"]
    assert report["classes"]["spam"]["precision"] > 0.95


def test_census_data(dataset, proposed):
    train, test = dataset("adult.train"), dataset("adult.test")
    assert evaluated(train, test, "--spec", proposed(train))["accuracy"] >= 0.868


def test_a_sample_is_even_in_order_and_bounded_in_bytes(monkeypatch):
    numbers = sampling.sample(range(20_000), 1000).items
    assert numbers == sorted(set(numbers))
    assert len(numbers) == 1000
    assert 9000 < numbers[500] < 11_000
    monkeypatch.setattr(sampling, "MOST_BYTES", 1000)
    assert len(sampling.sample(["x" * 98] * 500, 100).items) == 10
