import tomllib

import numpy as np
import pytest

from stream_nb import StreamNBError
from stream_nb.analysis import tuning
from stream_nb.learning.labels import Labelled
from stream_nb.model.events import EventReader
from stream_nb.spec import Overrides
from stream_nb.variants import VARIANTS
from tests.model.helpers import command, evaluated, generated, labels_of, learned, written


def test_the_printed_spec_is_the_tables_best_and_can_be_used(tmp_path):
    events = [{"team": e["label"], "body": e["text"]} for e in generated(300)]
    path, spec = written(tmp_path / "events", events), tmp_path / "spec.toml"
    result = command("tune", path, "--label", "team", "--text", "body", "--sample", 200)
    spec.write_text(result.stdout)
    rows = [line.split() for line in result.stderr.splitlines() if "%" in line]
    cells = {(row[0], cell): float(cell.strip("*%")) for row in rows for cell in row[1:]}
    [(variant, cell)] = [key for key in cells if "*" in key[1]]
    assert {row[0] for row in rows} == set(VARIANTS)
    assert cells[variant, cell] == max(cells.values())
    assert tomllib.loads(result.stdout)["variant"] == variant
    assert "of 200 events" in result.stderr
    assert evaluated(path, path, "--spec", spec)["accuracy"] > 0.6


def test_shared_counts_give_what_learning_each_fold_afresh_gives():
    events, specs = generated(160), tuning.candidates(Overrides(settings={"alpha": 0.3}))
    examples = [(EventReader(specs[0]).event(event), event["label"]) for event in events]
    fold = np.random.default_rng(0).permutation(len(events)) % tuning.FOLDS
    results = {spec.variant: a for spec, a in tuning.cross_validate(specs, examples)}
    for variant in VARIANTS:
        right = 0
        for held in (fold == number for number in range(tuning.FOLDS)):
            train, test = np.array(events)[~held].tolist(), np.array(events)[held].tolist()
            model = learned(train, variant=variant, alpha=0.3)
            right += sum(np.array(model.predict_many(test)) == labels_of(test))
        assert results[variant] == right / len(events)


def test_a_tie_keeps_the_defaults_and_the_rest_of_the_spec_stays(tmp_path):
    path = written(tmp_path / "events", [{"text": word, "label": word} for word in "ab"] * 20)
    (tmp_path / "spec.toml").write_text('window = "30d"\nvariant = "tfidf"')
    result = command("tune", path, "--spec", tmp_path / "spec.toml")
    expected = {"window": "30d", "variant": "stacked", "alpha": 0.03}
    assert tomllib.loads(result.stdout).items() >= expected.items()
    assert "nbsvm" not in result.stderr


@pytest.mark.parametrize(
    "overrides",
    [Overrides(settings={"variant": "tfidf"}), Overrides({"fields": {"plan": "category"}})],
)
def test_only_alpha_is_tuned_where_the_variant_is_fixed_or_idle(overrides):
    specs = tuning.candidates(overrides)
    assert {spec.variant for spec in specs} == {overrides.fresh().variant}
    assert {spec.alpha for spec in specs} == set(specs[0].formula.alphas)


def test_the_sample_holds_each_events_last_label():
    events, reader = generated(200), EventReader(Overrides().fresh())
    later = [event | {"label": f"new {event['label']}"} for event in events]
    later += [event | {"retract": True} for event in events[:100]]
    rows = [Labelled(reader.event(data), reader.label(data)) for data in events + later]
    chosen = {(event.id, label) for event, label in tuning.examples(rows, reader.spec, 50).items}
    assert chosen < {(event["id"], event["label"]) for event in later[100:200]}


def test_one_class_is_too_few(tmp_path):
    with pytest.raises(StreamNBError, match="two classes"):
        command("tune", written(tmp_path / "events", [{"text": "a", "label": "a"}] * 20))
