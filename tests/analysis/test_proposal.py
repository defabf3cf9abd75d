import tomllib

import numpy as np
import pytest

from stream_nb.analysis.proposal import propose as proposal
from stream_nb.errors import SpecError
from stream_nb.model.events import EventReader
from stream_nb.spec import Spec

N = 400
random = np.random.default_rng(0)
LABELS = random.choice(["a", "b"], N).tolist()
TEXTS = [f"please look at order {n}" for n in range(N)]
NOISY = [label if random.random() < 0.8 else "ab"[label == "a"] for label in LABELS]
TELLING = [f"{word} {word}{word}, {text}" for word, text in zip(NOISY, TEXTS, strict=True)]


def propose(events, label=None, **options) -> dict:
    return proposal(events, label, **options).settings


def table(**columns) -> list[dict]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def cycle(*values) -> list:
    return [values[n % len(values)] for n in range(N)]


WITH_POINT = {"type": "number", "decimal": "."}
RICH = {"type": "text", "rich": True}
SCALARS = {
    "sentences": (TEXTS, RICH),
    "pages": ([text * 30 for text in TEXTS], "text"),
    "Chinese": ([f"我的信用卡丢了{n}" for n in range(N)], RICH),
    "names": (cycle("United States", "New Zealand", None), "category"),
    "months": (cycle("March", "April", "May"), "category"),
    "words that start as months do": (cycle("market 12", "decor 20", "novel 10"), "category"),
    "booleans": (cycle(True, False), "category"),
    "codes that rounding would merge": (cycle(200, 201, 404), "category"),
    "bell curve": (random.normal(size=N).tolist(), "number"),
    "bell curve with a gap": ([*random.normal(size=N - 1).tolist(), "n/a"], "number"),
    "ages with a gap": ([*cycle(*range(20, 60))[1:], "n/a"], "number"),
    "codes and a word": ([*cycle(1, 2, 3)[1:], "other"], "category"),
    "large and close": ((1e9 + random.exponential(size=N)).tolist(), "number"),
    "few values": (cycle(1, 2, 3, 4, 5), "binned"),
    "skewed": (random.lognormal(size=N).tolist(), "binned"),
    "often zero": ((random.normal(size=N) * cycle(0, 1)).tolist(), "binned"),
    "prices": ([f"${n:,.2f}" for n in random.normal(1000, 99, N)], WITH_POINT),
    "thousands": ([f"{n:,.0f}" for n in random.normal(5000, 99, N)], WITH_POINT),
    "dollars": ([f"${n:.0f}" for n in random.normal(100, 9, N)], "number"),
    "many gaps": ([*random.normal(size=N // 2).tolist(), *["-"] * (N // 2)], "number"),
    "decimal commas": (
        [str(n).replace(".", ",") for n in random.normal(size=N).round(2)],
        {"type": "number", "decimal": ","},
    ),
    "postcodes": (cycle(*(f"{n:05}" for n in range(0, 90_000, 1000))), "category"),
    "markup": ([f"<p>{text}</p>" for text in TEXTS], RICH | {"html": True}),
    "angle brackets": ([f"{text} <jo@example.com> if a<b" for text in TEXTS], RICH),
    "constant": (cycle("same"), None),
    "empty": (cycle(None), None),
    "row numbers": (random.permutation(N).tolist(), None),
    "keys": ([f"ab-{n}-cd" for n in range(N)], None),
    "times": ([f"2024-01-01 10:{n // 60:02}:{n % 60:02}" for n in range(N)], None),
}


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("kind", SCALARS)
def test_field_types(kind, as_csv):
    values, expected = SCALARS[kind]
    if as_csv:
        values = ["" if value is None else str(value) for value in values]
    assert (
        propose(table(label=LABELS, plan=cycle(*"xy"), x=values), is_table=as_csv)["fields"].get(
            "x"
        )
        == expected
    )


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *(("x", form) for form in ("2024-03-1{}", "1{}/03/2024", "1{}.03.2024", "2024031{}")),
        *(("x", form) for form in ("March 1{}, 2024", "Fri, 1{} Mar 2024 10:00:00 +0000")),
        *(("x", form) for form in ("2024-03-1{}T10:00:00.5Z", "3/1{}/24 9:05 PM", "10:3{}")),
        *(("x", form) for form in ("170925{}200", "170925{}200000")),
        *(("x", form) for form in ("1{}/Feb/25 7:47 AM", "2025-Feb-1{}", "1{}. März 2024")),
        *(("x", form) for form in ("1{} de marzo de 2024", "2025年2月1{}日", "Feb 1{} 10:00:01")),
        *(("x", form) for form in ("Mon Feb 1{} 10:00:00 UTC 2025", "1{}/Oct/2000:13:55:36 -0700")),
        *(("x", form) for form in ("March 1{}th, 2024 at 9:05 PM", "1{}.03.24", "Mar 201{}")),
        ("created", "170925{}200.25"),
        ("Date", "4535{}"),
    ],
)
def test_times_are_left_out(name, form):
    events = table(label=cycle(1), text=TEXTS, **{name: cycle(*map(form.format, range(9)))})
    assert "a date or time" in proposal(events).left_out[name]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([int(label == "a") for label in LABELS], "left out"),
        ([*LABELS[:-2], "a", "b"], "left out"),
        ([random.normal() if label == "a" else None for label in LABELS], "left out"),
        ([f"{label}/{n}.txt" for n, label in enumerate(LABELS)], "left out"),
        ([f"{label}-{n % 9}" for n, label in enumerate(LABELS)], "questioned"),
        ([random.normal(100 * (label == "a")) for label in LABELS], "questioned"),
        ([label if n % 3 else "a" for n, label in enumerate(LABELS)], "kept"),
    ],
    ids=["code", "nearly a copy", "filled for one", "path", "subclass", "measurement", "strong"],
)
def test_a_column_that_does_far_better_than_the_text_is_left_out_or_questioned(values, verdict):
    found = proposal(table(label=LABELS, text=TELLING, x=values))
    assert ("gives the label away" in found.left_out.get("x", "")) == (verdict == "left out")
    assert ("x" in found.fields) == (verdict != "left out")
    assert ("Is it known before the label is?" in found.toml()) == (verdict == "questioned")


@pytest.mark.parametrize("others", [{}, {"size": random.normal(size=N)}, {"text": TEXTS}])
def test_the_only_signal_is_kept_although_it_settles_the_label(others):
    found = proposal(table(label=LABELS, x=LABELS, **others))
    assert found.settings["fields"]["x"] == "category"
    assert "this spec gives 100.0%" in found.result
    assert ("Is it known before the label is?" in found.toml()) == bool(others)


def test_votes_that_settle_the_label_only_together_are_questioned():
    votes = {f"rater{n}": random.integers(2, size=N).tolist() for n in range(3)}
    labels = ["ab"[sum(row) > 1] for row in zip(*votes.values(), strict=True)]
    texts = [f"{label if n % 2 else 'c'} is the word" for n, label in enumerate(labels)]
    found = proposal(table(label=labels, text=texts, plan=cycle(*"xyz"), **votes))
    assert found.warnings.keys() == votes.keys()
    assert "100.0% with the other columns, where 'text' gives 7" in found.warnings["rater0"][0]


@pytest.mark.parametrize(
    ("name", "form", "expected"),
    [
        ("mcc", "54{code}", "category"),
        ("shop_id", "s{code}", "category"),
        ("url", "https://{label}.example/{row}", RICH),
        ("body", '<p class="{label}">see {row} below</p>', RICH),
    ],
)
def test_a_guess_gives_way_to_a_type_that_does_far_better(name, form, expected):
    codes = random.integers(10, 50, N).tolist()
    labels = ["ab"[code % 2] for code in codes]
    values = [form.format(code=c, label=labels[n], row=n) for n, c in enumerate(codes)]
    found = proposal(table(label=labels, **{name: values}), is_table=True)
    assert found.settings["fields"] == {name: expected}
    assert "this spec gives 100.0%" in found.result


def test_columns_that_drown_the_signal_are_left_out():
    noise = {f"n{n}": random.integers(40, size=N).astype(str).tolist() for n in range(60)}
    noise = {name: [f"v{value}" for value in values] for name, values in noise.items()}
    found = proposal(table(label=LABELS, x=NOISY, **noise))
    assert found.settings["fields"] == {"x": "category"}
    assert "tells nothing alone" in found.left_out["n0"]


@pytest.mark.parametrize(
    "columns",
    [
        {"id": [{"$oid": f"{n:024x}"} for n in range(N)]},
        {"id": [{"shop": n % 3} for n in range(N)]},
        {"meta": [{"a.b": n % 3} for n in range(N)]},
        {"tags": cycle(["x", "y"], "z")},
        {"size": cycle(1e300, 1.5, 2.5)},
        {"counts": cycle({"a": -1}, ["b"])},
    ],
    ids=["Mongo's id", "an object called id", "a dotted key", "mixed", "huge", "bad counts"],
)
def test_what_is_proposed_can_be_read(columns):
    events = table(label=LABELS, text=TEXTS, **columns)
    read = EventReader(Spec.parse(propose(events))).events(events)
    assert all(any(column) for column in read.columns)


def test_a_few_values_that_a_field_refuses_are_counted():
    found = proposal(table(label=LABELS, text=[42, 43, *TEXTS[2:]]))
    assert found.settings["fields"] == {"text": RICH}
    assert found.warnings == {"text": ["it costs 2 rows, as their value is of type int, not text"]}


@pytest.mark.parametrize(("columns", "crosses"), [(1, False), (2, True), (20, True), (21, False)])
def test_categories_are_crossed_unless_their_pairs_would_be_too_many(columns, crosses):
    events = table(label=LABELS, **{f"c{n}": cycle("x", "y", "z") for n in range(columns)})
    assert propose(events).get("crosses", False) == crosses


def test_a_tables_own_spellings_of_no_value_join_the_usual_ones():
    sizes = ["unknown", *map(str, random.normal(size=N - 1))]
    events = table(label=["?", *LABELS[1:]], size=sizes, tip=cycle("none", "cash", "NULL"))
    found = proposal(events, is_table=True)
    assert found.settings["missing"] == [*Spec.parse({}).missing, "?"]
    assert found.settings["fields"] == {"size": "number", "tip": "category"}
    assert "1 of 400 rows have none" in found.toml()
    assert "missing" not in propose(events)


def test_numbers_that_read_either_way_follow_the_other_columns_and_say_so():
    weights = [f"{n:.3f}".replace(".", ",") for n in random.normal(5, size=N)]
    alone = proposal(table(label=LABELS, weight=weights))
    assert f"{weights[0]!r} is read as {int(weights[0].replace(',', ''))}" in alone.toml()
    beside = propose(table(label=LABELS, weight=weights, height=cycle("1,5", "2,25", "3")))
    assert beside["fields"]["weight"]["decimal"] == ","


def test_the_toml_is_the_spec_whatever_the_columns_are_called():
    odd = {'a\nlabel = "x"': cycle(1), "b # \x1b": cycle("1,5", "2,5", "3,5"), "id": cycle(1, 2)}
    found = proposal(table(label=LABELS, text=TEXTS, **odd))
    assert tomllib.loads(found.toml()) == found.settings
    put_back = tomllib.loads(found.toml().replace("\n# ", "\n"))
    assert put_back["fields"].keys() == {"text", *odd}


def test_nested_events_give_a_valid_spec_with_dotted_paths():
    events = table(
        ticket=table(id=range(N), body=TEXTS, tags=cycle(["x"], ["x", "y"], [])),
        account=table(seats=cycle(1, 2, 3), sites=cycle(1, 2)),
        words=[{f"w{n}": 1} for n in range(N)],
        history=cycle([{"by": "bot"}], [], [{"by": "staff"}, {"by": "bot"}]),
        team=LABELS,
    )
    spec = propose(events, label="Team")
    assert spec == {
        "label": "team",
        "id": "ticket.id",
        "crosses": True,
        "fields": {
            "ticket.body": RICH,
            "ticket.tags": "tokens",
            "account.seats": "binned",
            "account.sites": "binned",
            "words": "tokens",
            "history.0.by": "category",
        },
    }
    assert Spec.parse(spec).label == "team"


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"Label": cycle("sorted file"), "category": LABELS}, "Label"),
        ({"plan": LABELS, "target": cycle(0, 1)}, "target"),
        ({"plan": LABELS, "intent": LABELS}, "intent"),
        ({"v1": LABELS, "age": random.integers(18, 80, N).tolist()}, "v1"),
        ({"answers": [[{"choices": [label]}] for label in LABELS]}, "answers.0.choices"),
    ],
)
def test_finds_the_label(columns, label):
    assert propose(table(text=TEXTS, **columns))["label"] == label


def test_a_column_that_is_nearly_empty_is_neither_label_nor_field():
    spec = propose(table(v1=LABELS, v2=TEXTS, spill=["a b", "a b", "c", "c", *[""] * (N - 4)]))
    assert spec == {"label": "v1", "fields": {"v2": RICH}}


def test_an_id_that_events_share_is_not_theirs():
    spec = propose(table(label=LABELS, text=TEXTS, user_id=cycle("u", "v"), messageId=range(N)))
    assert spec["id"] == "messageId"


@pytest.mark.parametrize(
    ("events", "label", "message"),
    [
        ([], None, "no events"),
        (table(team=LABELS, plan=LABELS, text=TEXTS), None, "any of 'team', 'plan'; pass --label"),
        (table(text=TEXTS), None, "none of 'text' looks like a label; pass --label"),
        (table(team=LABELS, text=TEXTS), "taem", "'taem'; the columns are 'team', 'text'"),
        (table(label=cycle([["a", "b"]]), text=TEXTS), None, "'label' cannot be the label"),
        (table(label=LABELS, same=cycle(1)), None, "nothing besides the label"),
    ],
)
def test_says_why_it_cannot_propose(events, label, message):
    with pytest.raises(SpecError, match=message):
        propose(events, label)


def test_a_list_of_tags_is_the_label_only_where_nothing_else_can_be():
    tags = [[label, "other"] for label in LABELS]
    assert propose(table(team=LABELS, tags=tags, text=TEXTS))["label"] == "team"
    spec = propose(table(tags=tags, text=TEXTS))
    assert (spec["label"], spec["multilabel"]) == ("tags", True)


@pytest.mark.parametrize("name", ["sender", "user_id", "copies"])
def test_a_column_of_addresses_is_masked_however_well_it_predicts(name):
    addresses = [f"{label}{n % 5}.smith@{label}.example" for n, label in enumerate(LABELS)]
    column = [[each] for each in addresses] if name == "copies" else addresses
    events = table(label=LABELS, text=TEXTS, **{name: column})
    field = Spec.parse(propose(events)).fields[name]
    assert field.tokenizer.tokens(addresses[0]) == ["<email>", LABELS[0], "example"]


@pytest.mark.parametrize("kind", [str, int])
def test_card_numbers_are_left_out_and_other_long_codes_are_not(kind):
    cards = [kind(n) for n in (4111111111111111, 4111111111111129, 4111111111111137)]
    codes = [kind(int(card) + 1) for card in cards]
    events = table(label=LABELS, text=TEXTS, card=cycle(*cards), code=cycle(*codes))
    assert [*propose(events)["fields"]] == ["text", "code"]


@pytest.mark.parametrize(
    ("name", "shape"), [("phone", "0207946001{}"), ("Tel", "0207946002{}"), ("a", "+3319900123{}")]
)
def test_unspaced_telephone_numbers_are_left_out_and_other_codes_are_not(name, shape):
    numbers, codes = (cycle(*map(each.format, range(3))) for each in (shape, "0207946001{}"))
    events = table(label=LABELS, text=TEXTS, hotel=codes, **{name: numbers})
    assert [*propose(events)["fields"]] == ["text", "hotel"]


@pytest.mark.parametrize("shape", ["020 7946 001{}", "(202) 555-010{}", "+33 1 99 00 12 3{}"])
def test_a_column_of_telephone_numbers_is_masked_too(shape):
    events = table(label=LABELS, text=TEXTS, caller=cycle(*map(shape.format, range(9))))
    assert propose(events)["fields"]["caller"] == "text"
