"""A bad record goes to the dead-letter topic with its reason, and the worker goes on."""

import json

import pytest

from stream_nb import limits
from tests.cli.running import run
from tests.workers.broker import headers_of
from tests.workers.oracle import count, synthetic, write_events
from tests.workers.pipeline import CLIENTS

FIELDS = '[fields]\ntext = "text"\ntags = "tokens"\namount = "number"\n'
GOOD = {"text": "private words", "label": "login"}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


BAD_ANYWHERE = [
    ("undecodable", b"{private words"),
    ("undecodable", b"\x81\xa4text\xa9\xff\xfe"),
    ("undecodable", b'["private words"]'),
    ("undecodable", b""),
    ("undecodable", None),
    ("no_fields", {"body": "private words", "label": "login"}),
    ("bad_field", GOOD | {"text": {"private": "words"}}),
    ("bad_field", GOOD | {"amount": "private words"}),
    ("bad_field", GOOD | {"amount": 10 * limits.NUMBER}),
    ("bad_field", GOOD | {"tags": {"private": limits.TOKEN_COUNT + 1}}),
    ("too_large", GOOD | {"padding": "x" * limits.EVENT_BYTES}),
    ("too_large", GOOD | {"padding": nested(limits.NESTING + 1)}),
    ("too_large", GOOD | {"text": "a " * (limits.TOKENS_PER_EVENT + 1)}),
    ("too_large", GOOD | {"id": "a" * (limits.ID_LENGTH + 1)}),
]
BAD_AS_LABELS = [
    ("no_label", {"text": "private words"}),
    ("no_label", GOOD | {"label": None}),
    ("bad_label", GOOD | {"label": ["private", "words"]}),
    ("bad_label", GOOD | {"retract": True}),
    ("too_large", GOOD | {"label": "a" * (limits.NAME_LENGTH + 1)}),
]


@pytest.fixture(params=CLIENTS)
def either_client(request, pipeline):
    pipeline.client = request.param


def test_good_malformed_good_gives_two_learned_and_one_dead_letter(pipeline):
    pipeline.create_topics()
    first, last = synthetic(2)
    headers = {"b3": "1", "author": "ann", "Authorization": "Bearer 1", "X-Api-Key": "2"}
    pipeline.broker.send(pipeline.labels, [first, b"{oops", last], key=b"ann", headers=headers)
    pipeline.run("learn")
    pipeline.run("learn")
    assert pipeline.counts() == count([first, last])
    [letter] = pipeline.broker.read(f"{pipeline.labels}.dead-letter")
    about = headers_of(letter)
    assert (letter.key(), letter.value()) == (b"ann", b"{oops")
    assert "not valid JSON" in about.pop("detail")
    timestamp = pipeline.broker.read(pipeline.labels)[1].timestamp()[1]
    assert about == {
        "reason": "undecodable",
        "role": "learner",
        "model": pipeline.model,
        "lineage": pipeline.table("meta")["lineage"],
        "topic": pipeline.labels,
        "partition": "0",
        "offset": "1",
        "timestamp": str(timestamp),
        "first-place": f"{timestamp}:0:1",
        "b3": "1",
        "author": "ann",
    }


@pytest.mark.usefixtures("either_client")
def test_every_kind_of_bad_record_is_set_aside_and_none_of_its_text_is_logged(pipeline):
    good = [GOOD, GOOD | {"label": "billing"}]
    log = ""
    for command, topic, cases in [
        ("learn", pipeline.labels, BAD_ANYWHERE + BAD_AS_LABELS),
        ("score", pipeline.events, BAD_ANYWHERE),
    ]:
        pipeline.broker.create(topic)
        pipeline.broker.send(topic, [good[0], *(value for _, value in cases), good[1]])
        pipeline.broker.send(topic, [GOOD], key=b"k" * (limits.KEY_BYTES + 1))
        log += pipeline.run(command, pipeline.spec(FIELDS))
        refusals = sorted(pipeline.refusals(topic), key=lambda about: int(about["offset"]))
        assert [about["reason"] for about in refusals] == [r for r, _ in cases] + ["too_large"]
        assert "private" not in log + str(refusals)
    assert pipeline.counts() == count(good)
    assert [p["source"]["offset"] for p in pipeline.predictions()] == [0, len(BAD_ANYWHERE) + 1]


def test_a_class_past_the_limit_is_refused_and_known_ones_go_on(pipeline):
    pipeline.create_topics()
    events = [{"text": "a", "label": f"c{n}"} for n in (*range(limits.CLASSES + 1), 0)]
    pipeline.broker.send(pipeline.labels, events)
    pipeline.run("learn", "--variant=multinomial")
    classes = pipeline.table("classes")
    assert (len(classes), classes["c0"]) == (limits.CLASSES, "2")
    [about] = pipeline.refusals(pipeline.labels)
    assert (about["reason"], about["offset"]) == ("too_many_classes", str(limits.CLASSES))
    pipeline.run("drop", "--yes")


@pytest.mark.usefixtures("either_client")
def test_a_record_too_large_to_forward_is_cut_short(pipeline):
    pipeline.broker.create(pipeline.labels, max_message_bytes=5_000_000)
    pipeline.broker.create(f"{pipeline.labels}.dead-letter", max_message_bytes=100_000)
    bad = [b"?" * size for size in (10, 50_000, 500_000, 3_000_000)]
    pipeline.broker.send(pipeline.labels, [GOOD, *bad])
    pipeline.run("learn")
    letters = pipeline.broker.read(f"{pipeline.labels}.dead-letter")
    assert [(len(m.value()), headers_of(m).get("truncated")) for m in letters] == [
        (10, None),
        (50_000, None),
        (10_000, "true"),
        (10_000, "true"),
    ]
    assert pipeline.counts() == count([GOOD])


def test_a_transactional_scorer_gets_past_records_too_large_to_forward(pipeline):
    pipeline.create_topics()
    pipeline.broker.create(f"{pipeline.events}.dead-letter", max_message_bytes=100_000)
    pipeline.run("train", write_events(pipeline.directory / "labels", synthetic(9)))
    pipeline.broker.send(pipeline.events, [GOOD, *[b"?" * 300_000] * 2, GOOD])
    pipeline.run("score", "--transactional")
    assert [about["truncated"] for about in pipeline.refusals(pipeline.events)] == ["true"] * 2
    assert [p["source"]["offset"] for p in pipeline.predictions()] == [0, 3]


def test_a_first_place_that_no_record_could_have_is_ignored(pipeline):
    pipeline.create_topics()
    pipeline.broker.send(pipeline.labels, [GOOD], headers={"first-place": f"1:{10**17}:1"})
    pipeline.run("learn", pipeline.spec("sample = false"))
    assert pipeline.counts() == count([GOOD])


def test_offsets_never_pass_a_dead_letter_that_the_broker_refused(pipeline):
    pipeline.create_topics()
    pipeline.broker.create(f"{pipeline.labels}.dead-letter", max_message_bytes=100)
    pipeline.broker.send(pipeline.labels, [b"{oops", GOOD])
    assert "dead-letter" in pipeline.run("learn", status=1)
    assert not pipeline.offsets()
    assert not pipeline.counts()


def test_a_resent_record_is_counted_only_by_the_model_that_refused_it(pipeline, tmp_path):
    pipeline.create_topics()
    odd = {"body": "late", "label": "billing", "topic": "billing"}
    pipeline.broker.send(pipeline.labels, [GOOD | {"body": "early", "topic": "login"}, odd])
    other = [f"--model={pipeline.model}-other", "--text=body", "--label=topic"]

    def resend_and_learn(*options):
        where = f"--kafka={pipeline.broker.address}", f"--topic={pipeline.labels}"
        run("dead-letters", "--resend", *where)
        pipeline.run("learn", *options)
        pipeline.run("learn", *other)
        counted = pipeline.redis.hgetall(f"snb:{{{pipeline.model}-other}}:classes")
        assert counted == {"login": "1", "billing": "1"}

    pipeline.run("learn", *other)
    pipeline.run("learn")
    pipeline.run("export", tmp_path / "backup.snb")
    pipeline.run("import", tmp_path / "backup.snb", "--overwrite")
    resend_and_learn()  # Nothing was mended, so it is refused again.
    resend_and_learn("--map=text=body")
    assert pipeline.table("classes") == {"login": "1", "billing": "1"}

    pipeline.run("drop", "--yes")
    resend_and_learn("--map=text=body")  # Learned afresh, it takes the original.
    assert pipeline.table("classes") == {"login": "1", "billing": "1"}


def test_topics_can_share_a_dead_letter_topic(pipeline):
    pipeline.create_topics()
    shared = f"--dead-letter-topic={pipeline.model}.bad"
    pipeline.broker.send(pipeline.labels, [*synthetic(3), b"{label"])
    pipeline.broker.send(pipeline.events, [GOOD, b"{event"])
    pipeline.run("learn", shared)
    pipeline.run("score", shared)
    where = f"--kafka={pipeline.broker.address}", f"--topic={pipeline.events}"

    assert "Re-sent 1 " in run("dead-letters", "--resend", shared, *where).stdout
    assert [m.value() for m in pipeline.broker.read(pipeline.events)][1:] == [b"{event"] * 2
    assert not pipeline.broker.partitions(f"{pipeline.events}.dead-letter")
