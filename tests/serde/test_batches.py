"""The paths that work on a whole batch give what those that work on one event give."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier, limits
from stream_nb.errors import BadEvent
from stream_nb.model import predictor as predicting
from stream_nb.model.events import EventReader, Events
from stream_nb.records import Alike
from stream_nb.serde import Decoder, Encoder
from stream_nb.serde.encoder import with_sources
from stream_nb.spec import Spec
from stream_nb.transport.protocol import Record

SPEC = Spec.parse({"fields": {"text": "text", "user.plan": "category"}})
ODD = 'a"\n\x00\x05\\é😀'
texts = st.sampled_from(["", "hi", ODD, "\ud800", "x" * (limits.ID_LENGTH + 1)])
numbers = st.sampled_from([0, -7, 10**101])
values = texts | numbers | st.sampled_from([None, True, 1.0, ["a"], {"plan": "free"}])


def records(events):
    return [Record("t", 2, n, 0, None, msgspec.json.encode(e)) for n, e in enumerate(events)]


def outcome(read):
    try:
        return read()
    except BadEvent:
        return BadEvent


@given(st.data())
def test_events_are_read_by_column_as_one_by_one(data):
    kinds = st.sampled_from([texts, numbers, values, st.none()])
    shape = {key: data.draw(kinds) for key in ("id", "text", "user")}
    batch = data.draw(st.lists(st.fixed_dictionaries(shape), max_size=3))
    reader = EventReader(SPEC)
    one_by_one = outcome(lambda: list(map(reader.event, batch)))
    assert outcome(lambda: reader.events(batch).rows()) == one_by_one


def test_keys_that_the_spec_does_not_read_are_passed_over_and_the_limits_still_hold():
    read = {"id": 1, "text": "hi", "user": {"plan": "free"}}
    wide = read | {f"k{n}": [n] for n in range(9)}
    assert Decoder().decode(records([wide]), SPEC) == [wide]
    assert Decoder().bind(SPEC).decode(records([wide]), whole=False) == [read]
    deep = msgspec.Raw(b"[" * limits.NESTING + b"]" * limits.NESTING)
    _, refused = Decoder().bind(SPEC).decode(records([wide, wide | {"k0": deep}]), whole=False)
    assert "nested" in str(refused)


def test_a_wide_event_keeps_the_time_that_is_remembered_with_it():
    spec = Spec.parse({"time": "at", "window": "9d", "remember": "1d"})
    read = {"id": 1, "text": "hi", "at": 5}
    wide = read | {f"k{n}": n for n in range(9)}
    assert Decoder().bind(spec).decode(records([wide]), whole=False) == [read]


FLAT = {"id": "a", "text": "hi", "user.plan": "free"}


@pytest.mark.parametrize(
    ("usual", "last", "are_alike"),
    [
        (FLAT, FLAT | {"id": 7, "text": None}, True),
        (FLAT, FLAT | {"text": 7}, True),
        ({"text": "hi"}, {"text": ODD}, True),
        ({"Text": "hi", "id": "a"}, {"id": "b", "Text": "ho"}, True),
        ({"text": "hi"}, FLAT, False),
        (FLAT, {"text": "hi"}, False),
        (FLAT, FLAT | {"text": ["a", "b"]}, False),
        (FLAT | {ODD: 1}, FLAT | {ODD: 2}, False),
        ({}, {}, False),
    ],
)
def test_events_that_are_alike_are_decoded_by_column_to_the_same(usual, last, are_alike):
    events, reader = [usual] * 200 + [last], EventReader(SPEC)
    decoded = Decoder().bind(SPEC).decode(records(events), whole=False)
    assert isinstance(decoded, Alike) == are_alike
    assert (list(decoded), decoded[-1], list(decoded[-2:])) == (events, last, events[-2:])
    assert outcome(lambda: reader.events(decoded)) == outcome(lambda: reader.events(events))


@pytest.mark.parametrize("top", [1, 2, 5])
def test_json_written_by_column_is_that_of_each_prediction(top, monkeypatch):
    labels = [ODD, "b", "c"]
    model = Classifier(thresholds={"c": 0.5})  # It is not calibrated, so it abstains on those.
    model.learn_many(["one", "two", "three"], labels)
    predictor = model.predictor()
    asked = [{"id": ODD, "text": "one"}, {"text": "three"}, {"id": 4, "text": "two"}] * 3
    events = EventReader(predictor.spec).events(asked)
    made = predictor.predict_columns(events, top=top)
    assert made.labels == [ODD, None, "b"] * 3

    expected = list(map(msgspec.json.encode, with_sources(made, records(asked))))
    assert Encoder().encode_for_any_topic(made, records(asked)) == expected

    mixed = [Record(f"t{n % 2}", n % 3, n, 0, None, b"") for n in range(len(asked))]
    expected = list(map(msgspec.json.encode, with_sources(made, mixed)))
    assert Encoder().encode_for_any_topic(made, mixed) == expected

    monkeypatch.setattr(predicting, "batches", lambda places, _: [places[:4], places[4:]])
    assert predictor.predict_columns(Events.of(events.rows()), top=top) == made


@pytest.mark.parametrize("top", [1, 3, 5])
def test_so_it_is_where_scopes_differ_in_their_classes(top):
    taught = {ODD: ["null", ODD, '":\n,"', "d"], "null": ["a", "b"], "young": ["a"]}
    model = Classifier(scope="to")
    for scope, labels in taught.items():
        model.learn_many([{"to": scope, "text": f"w{n}"} for n in range(len(labels))], labels)
    asked = [{"to": scope, "id": n, "text": f"w{n}"} for n in range(3) for scope in taught]
    predictor = model.predictor()
    made = predictor.predict_columns(EventReader(predictor.spec).events(asked), top=top)
    assert [len(row.log_posteriors) for row in made.rows()] == [min(top, 4), min(top, 2), 0] * 3
    expected = list(map(msgspec.json.encode, with_sources(made, records(asked))))
    assert Encoder().encode_for_any_topic(made, records(asked)) == expected


@pytest.mark.parametrize("key", ["plan", "Plan", " PLAN ", "\ufeffplan"])
def test_a_wide_event_keeps_a_key_that_is_spelled_differently(key):
    spec = Spec.parse({"fields": {"text": "text", "plan": "category"}})
    unread = {f"key {number}": number for number in range(9)}
    sent = [unread | {"text": "a"}, unread | {"plan": "x"}, unread | {key: "y"}]
    events = Decoder().bind(spec).decode(records(sent), whole=False)
    assert EventReader(spec).events(events).columns[0] == [None, "x", "y"]
    assert ("key 0" in events[0]) == (key != "plan")
