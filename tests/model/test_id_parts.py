"""An id of several parts is one id, with one spelling."""

import pytest

from stream_nb import Classifier
from stream_nb.console.answers import Answers
from stream_nb.errors import BadEvent, SpecError
from stream_nb.model.events import EventReader
from stream_nb.spec import Spec
from tests.cli.running import lines, run

SPEC = Spec.parse({"id": ["tenant", "ticket.number"], "identity": "id"})


def event(tenant: object, number: object) -> dict:
    return {"tenant": tenant, "ticket": {"number": number}, "text": "hello"}


def test_parts_never_run_together_and_each_is_spelled_as_an_id_is():
    parts = [("a", 17), ("a", "17"), ("a", 17.0), ("a1", 7), ('a","1', 7), ("a", None), ("", 1)]
    data, reader = [event(*each) for each in parts], EventReader(SPEC)
    expected = ['["a","17"]'] * 3 + ['["a1","7"]', r'["a\",\"1","7"]', None, None]
    assert [reader.event(each).id for each in data] == reader.events(data).ids == expected
    for read in map(reader.event, data):
        assert reader.event(reader.sent(read)) == read


def test_an_id_may_be_typed_with_spaces_and_numbers_but_needs_every_part():
    reader = EventReader(SPEC)
    assert reader.id(reader.id_parts('[ "a", 17 ]')) == '["a","17"]'
    for typed in ["17", '["a"]', '["a",null]', '["a",{}]', "[" * 100_000]:
        with pytest.raises(BadEvent, match=r'written \["TENANT","TICKET.NUMBER"\]'):
            reader.id_parts(typed)


def test_the_parts_are_checked_and_stored():
    assert Spec.stored(SPEC.settings()) == SPEC
    assert Spec.parse({"id": ["ticket"]}) == Spec.parse({"id": "ticket"})
    assert Spec.parse({"id": ["ticket.number", "tenant"], "identity": "id"}).differences(SPEC)
    for parts in [[], ["a", "a"], ["a", "label"], ["a", ""], ["a", 1]]:
        with pytest.raises(SpecError):
            Spec.parse({"id": parts})


def test_a_correction_reaches_only_its_own_tenant():
    model = Classifier(id=["tenant", "ticket.number"], identity="id")
    model.learn_many([event("a", 1), event("b", 1), event("c", 1)], ["x", "y", "y"])
    model.learn_one(event("b", "1"), "z")
    model.retract_one({"tenant": "c", "ticket": {"number": 1}})
    assert set(model.predict_proba_one("hello")) == {"x", "z"}
    assert model.predictions([event("a", 2)])[0].id == '["a","2"]'


def test_the_console_makes_up_only_the_part_that_is_missing():
    answers, data = Answers(SPEC), {"tenant": "a", "text": "hello"}
    sent = answers.label_event(data, "x")
    before, after = map(answers.reader.events.event, [data, sent])
    assert after.id.startswith('["a","console-')
    assert answers.key(before) == answers.key(after)


def test_a_tables_rows_are_trained_predicted_and_forgotten_by_their_parts(tmp_path):
    rows = "Tenant,ticket,text,label\na,1.0,free prize,spam\nb,1,see you,ham\nc,1,see us,ham\n"
    (table := tmp_path / "tickets.csv").write_text(rows)
    (spec := tmp_path / "spec.toml").write_text('id = ["tenant", "ticket"]\nidentity = "id"')
    store = "--store", tmp_path / "model.snb"
    run("train", table, "--spec", spec, *store)
    predicted = lines("predict", "--file", table, "--json", *store)
    assert [each["id"] for each in predicted] == ['["a","1"]', '["b","1"]', '["c","1"]']
    assert "spam" in run("inspect", *store).stdout
    run("forget", "--id", '["a", 1]', "--yes", *store)
    assert "spam" not in run("inspect", *store).stdout


@pytest.mark.parametrize(("normalisation", "first"), [(2, "17"), (1, "17.0")])
def test_an_id_that_pandas_wrote_as_a_float_is_whole_except_in_earlier_models(normalisation, first):
    reader = EventReader(Spec.parse({"normalisation": normalisation}))
    data = [{"id": id, "text": "hello"} for id in ("17.0", "17", "17.10", "v1.0")]
    expected = [first, "17", "17.10", "v1.0"]
    assert [reader.id(each) for each in data] == reader.events(data).ids == expected
