import math

import numpy as np
import pytest

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.events import EventReader, as_label
from stream_nb.spec import Spec

pytestmark = pytest.mark.filterwarnings("error")


def reader(**settings) -> EventReader:
    return EventReader(Spec.parse(settings))


def counted(type: str, value: object) -> object:
    return reader(fields={"f": type, "z": "text"}).event({"f": value, "z": ""}).values[0]


def refusal(read, *arguments) -> Reason:
    with pytest.raises(BadEvent) as raised:
        read(*arguments)
    return raised.value.reason


@pytest.mark.parametrize(
    ("type", "value", "expected"),
    [
        ("text", "", b""),
        ("text", None, None),
        ("tokens", ["A b", "A b", 1], {"A b": 2, "1": 1}),
        ("tokens", {"a": 2.0, "b": 0, "c": np.float16(1)}, {"a": 2, "c": 1}),
        ("category", 2.0, {"2": 1}),
        ("category", True, {"true": 1}),
        ("category", "", None),
        ("binned", 1234, {"1200": 1}),
        ("binned", "0.01251", {"0.013": 1}),
        ("binned", -0.0, {"0": 1}),
        ("number", " 1.5 ", 1.5),
        ("number", 0, 0.0),
        ("number", " ", None),
    ],
)
def test_what_each_type_counts(type, value, expected):
    assert counted(type, value) == expected


@pytest.mark.parametrize("type", ["number", "binned"])
@pytest.mark.parametrize(
    "value",
    [math.nan, math.inf, "nan", "-inf", 1e101, 10**400, True, "1,5", [1], {}, np.float32("inf")],
    ids=lambda value: repr(value)[:20],
)
def test_only_finite_numbers_are_numbers(type, value):
    assert refusal(counted, type, value) == Reason.BAD_FIELD


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("text", 5),
        ("text", ["a"]),
        ("text", "\ud800"),
        ("tokens", "a b"),
        ("tokens", [None]),
        *(("tokens", {"a": n}) for n in (-1, 0.5, True, math.nan, limits.TOKEN_COUNT + 1)),
        ("category", ["a"]),
        ("category", math.nan),
        ("category", np.float32("inf")),
    ],
    ids=ascii,
)
def test_wrong_types_are_refused(type, value):
    assert refusal(counted, type, value) == Reason.BAD_FIELD


@pytest.mark.parametrize(
    ("read", "limit"),
    [
        (lambda n: counted("text", "a" * n), limits.TOKEN_LENGTH),
        (lambda n: counted("text", "ﬀ" * n), limits.TOKEN_LENGTH // 2),
        (lambda n: counted("text", "a " + "ж" * n), limits.TOKEN_LENGTH),
        (lambda n: counted("text", "a " * n), limits.TOKENS_PER_EVENT),
        (lambda n: counted("text", "信" * n), limits.TOKENS_PER_EVENT),
        (lambda n: counted("tokens", ["a" * n]), limits.TOKEN_LENGTH),
        (lambda n: counted("tokens", ["a"] * n), limits.TOKENS_PER_EVENT),
        (lambda n: counted("category", "a" * n), limits.TOKEN_LENGTH),
        (lambda n: as_label("a" * n), limits.NAME_LENGTH),
        (lambda n: reader().id({"id": "a" * n}), limits.ID_LENGTH),
    ],
)
def test_each_limit_is_the_largest_size_accepted(read, limit):
    assert read(limit)
    assert refusal(read, limit + 1) == Reason.TOO_LARGE


def test_a_label_has_one_spelling():
    assert set(map(as_label, [1, "1", 1.0, np.int8(1), np.float32(1)])) == {"1"}
    assert set(map(as_label, [True, "true", np.True_])) == {"true"}


def test_what_is_not_a_label():
    assert {refusal(as_label, value) for value in (None, "", " ")} == {Reason.NO_LABEL}
    assert {refusal(as_label, value) for value in (["a"], {}, math.nan)} == {Reason.BAD_LABEL}


def test_a_dotted_path_reads_nested_and_flat_events_alike():
    read = reader(id="a.id", fields={"a.age": "number"}).event
    assert read({"a": {"age": 3, "id": 7}}) == read({"a.age": "3", "a.id": "7"})
    assert refusal(read, {"a": 3}) == Reason.NO_FIELDS


def test_a_refusal_names_the_field_and_not_its_content():
    with pytest.raises(BadEvent, match="field 'f'") as raised:
        counted("number", "secret")
    assert "secret" not in str(raised.value)


def test_a_retraction_needs_an_id_and_corrections():
    assert reader().label({"retract": True, "id": 1}) is None
    assert reader().label({"retract": "False", "label": "a"}) == "a"
    assert refusal(reader().label, {"retract": True}) == Reason.BAD_LABEL
    assert refusal(reader().label, {"retract": "maybe", "id": 1}) == Reason.BAD_LABEL
    assert refusal(reader(corrections=False).label, {"retract": True, "id": 1}) == Reason.BAD_LABEL
