"""`dead-letters`, on a real broker."""

import json
from collections.abc import Iterator
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from redis import Redis
from typer.testing import CliRunner

from stream_nb import limits
from stream_nb.cli import application
from stream_nb.errors import BadEvent, Reason, StreamNBError, Unavailable
from stream_nb.transport.kafka import CLIENTS, Kafka
from stream_nb.transport.kafka.sink import KafkaSink
from stream_nb.transport.protocol import Record
from stream_nb.workers.dead_letters import DeadLetters, topic_for
from stream_nb.workers.headers import Recipient, first_place
from tests.transport.kafka.helpers import until


def stream_nb(*arguments: object) -> str:
    result = CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class Topic:
    """A source topic, its dead letters, and the command pointed at them."""

    def __init__(self, brokers: Kafka, address: str, name: str) -> None:
        self.brokers, self.name = brokers, name
        self.options = "--kafka", address, "--topic", name
        brokers.create_topic(topic_for(name))

    def record(self, offset: int, value: bytes = b"bad", *, timestamp=1000, key=None, headers=()):
        return Record(self.name, 0, offset, timestamp, key, value, headers)

    def refuse(self, *records: Record, reason=Reason.NO_LABEL, model="sms", detail="why") -> None:
        with closing(self.brokers.sink()) as sink:
            for record in records:
                DeadLetters(sink).send(record, BadEvent(reason, detail), Recipient("", model))
            sink.flush()

    def write(self, *values: bytes, to: str | None = None, headers=()) -> None:
        with closing(self.brokers.sink()) as sink:
            for value in values:
                sink.send(to or self.name, None, value, headers)
            sink.flush()

    def values(self) -> list[bytes]:
        return sorted(record.value for record in self.brokers.read(self.name))

    def show(self, *options: str) -> str:
        return stream_nb("dead-letters", *self.options, *options)

    def report(self, *options: str) -> dict:
        return json.loads(self.show("--json", *options))


@pytest.fixture
def topic(kafka, new_topic) -> Iterator[Topic]:
    with closing(Kafka(kafka)) as brokers:
        yield Topic(brokers, kafka, new_topic(2))


def test_lists_each_position_once_by_reason_and_sends_nothing(topic):
    topic.refuse(*map(topic.record, [0, 1, 1, 2, 3]), detail="it has no `label`")
    topic.refuse(topic.record(9), reason=Reason.UNDECODABLE)

    reasons = topic.report()["reasons"]

    assert {reason: tally["waiting"] for reason, tally in reasons.items()} == {
        "no_label": 4,
        "undecodable": 1,
    }
    assert [letter["offset"] for letter in reasons["no_label"]["examples"]] == [1, 2, 3]
    assert "it has no `label`" in topic.show()
    assert topic.values() == []


@pytest.mark.parametrize("client", CLIENTS)
def test_a_resent_record_keeps_its_key_bytes_and_headers(topic, client):
    names = ["traceparent", "ce_id", "model", "truncated", "original-model", "ce_id"]
    headers = [(name, b"%d" % number) for number, name in enumerate(names)]
    topic.refuse(topic.record(0, b"\xff\x00", key=b"\xfekey", headers=headers))

    assert "Re-sent 1 " in topic.show("--resend", "--client", client)

    [record] = topic.brokers.read(topic.name)
    assert (record.key, record.value) == (b"\xfekey", b"\xff\x00")
    assert list(record.headers[:-3]) == headers
    assert [name for name, _ in record.headers[-3:]] == ["first-place", "resent-from", "resent-for"]


def test_each_position_is_resent_once_across_repeats_models_and_runs(topic):
    first, twin, later = topic.record(0, b"a"), topic.record(1, b"a"), topic.record(2, b"b")
    topic.refuse(first, twin, first)
    topic.refuse(first, model="other")
    assert topic.report("--resend")["sent"] == 2

    topic.refuse(first, later)
    assert [topic.report("--resend")["sent"] for _ in range(2)] == [1, 0]

    assert topic.values() == [b"a", b"a", b"b"]
    report = topic.report()
    tally = report["reasons"]["no_label"]
    assert (tally["waiting"], tally["resent"], report["foreign"]) == (0, 4, 0)


def test_reason_and_model_choose_what_is_resent(topic):
    topic.refuse(topic.record(0, b"chosen"))
    topic.refuse(topic.record(1, b"other model"), model="other")
    topic.refuse(topic.record(2, b"other reason"), reason=Reason.BAD_FIELD)

    topic.show("--resend", "--model", "sms", "--reason", "no_label")

    assert topic.values() == [b"chosen"]
    assert "No dead letters of that kind" in topic.show("--model", "absent")


@pytest.mark.parametrize("acknowledged", range(9))
def test_a_run_cut_short_after_any_send_is_finished_by_the_next(topic, monkeypatch, acknowledged):
    """Three letters take nine sends: two markers each, and the record itself."""
    values = [b"a", b"b", b"c"]
    topic.refuse(*(topic.record(offset, value) for offset, value in enumerate(values)))
    send, turns = KafkaSink.send, iter(range(9))

    def send_until_the_crash(sink, *record):
        if next(turns) == acknowledged:
            sink.flush()
            raise Unavailable("crashed")
        send(sink, *record)

    with monkeypatch.context() as patch:
        patch.setattr(KafkaSink, "send", send_until_the_crash)
        with pytest.raises(Unavailable, match="crashed"):
            topic.show("--resend")
    topic.show("--resend")

    assert topic.values() == values
    markers = [record.headers[0][0] for record in topic.brokers.read(topic_for(topic.name))]
    assert markers.count("resent") == 3


def test_a_recreated_topic_gets_its_own_letters_and_none_twice(topic, kafka):
    topic.refuse(topic.record(0, b"old"))
    topic.show("--resend")
    with closing(KafkaAdminClient(bootstrap_servers=kafka)) as admin:
        admin.delete_topics([topic.name])
    until(lambda: not topic.brokers.partitions(topic.name))
    with pytest.raises(StreamNBError, match="there is no topic"):
        topic.show("--resend")

    topic.brokers.create_topic(topic.name)
    topic.refuse(topic.record(0, b"new"), topic.record(0, b"old", timestamp=2000))
    topic.show("--resend")

    assert topic.values() == [b"new", b"old"]


def test_a_truncated_letter_is_reported_and_stays(topic):
    giant = topic.record(0, b"x" * (limits.EVENT_BYTES + 1))
    topic.refuse(giant, topic.record(1, b"whole"), reason=Reason.TOO_LARGE)

    assert "1 cannot be re-sent" in topic.show("--resend")
    assert topic.values() == [b"whole"]


def test_records_that_no_worker_wrote_are_counted_and_left(topic):
    topic.write(b"bare", to=topic_for(topic.name))
    topic.write(b"odd", to=topic_for(topic.name), headers=[("partition", b"\xff")])

    assert "Left out 2 records" in topic.show("--resend")
    assert topic.values() == []


def test_details_are_shown_as_text(topic):
    topic.refuse(topic.record(0), detail="[bold]\x1b[2J")

    assert r"[bold]\x1b[2J" in topic.show()


@pytest.mark.parametrize(
    ("suffix", "message"), [("-typo", "there is no topic"), (".dead-letter", "name the topic")]
)
def test_a_wrong_topic_is_an_error(topic, kafka, suffix, message):
    with pytest.raises(StreamNBError, match=message):
        stream_nb("dead-letters", "--kafka", kafka, "--topic", topic.name + suffix)


def test_a_record_that_a_learner_refuses_again_is_a_new_letter(topic, redis_url, name):
    learn = ["learn", *topic.options, "--exit-when-idle"]
    learn += ["--store", redis_url, "--model", name]
    topic.write(b'{"text": "hello", "label": "ham"}', b"{broken")

    stream_nb(*learn)
    assert topic.report("--resend", "--model", name)["sent"] == 1
    stream_nb(*learn)

    tally = topic.report()["reasons"]["undecodable"]
    assert (tally["waiting"], tally["resent"]) == (1, 1)


def test_what_a_mistyped_name_refused_is_not_resent_and_so_counts_once(topic, redis_url, name):
    model = ["--store", redis_url, "--model", name]
    learn = ["learn", *topic.options, *model, "--exit-when-idle"]
    topic.write(b'{"text": "hello", "label": "ham"}')

    stream_nb(*learn, "--label", "lable")
    assert "No dead letters" in topic.show("--resend")
    stream_nb(*learn, "--label", "label")

    with closing(Redis.from_url(redis_url)) as redis:
        assert redis.hgetall(f"snb:{{{name}}}:classes") == {b"ham": b"1"}


def test_a_provisional_letter_of_the_last_release_is_not_resent(topic):
    topic.refuse(topic.record(7))
    [letter] = topic.brokers.read(topic_for(topic.name))
    headers = [(name, b"8" if name == "offset" else value) for name, value in letter.headers]
    with closing(topic.brokers.sink()) as sink:
        sink.send(letter.topic, letter.key, letter.value, [*headers, ("provisional", b"true")])
        sink.flush()

    assert topic.report("--resend")["sent"] == 1


def test_a_resent_label_does_not_undo_a_later_correction(topic, redis_url, name):
    model = ["--store", redis_url, "--model", name]
    learn = ["learn", *topic.options, *model, "--exit-when-idle"]
    topic.write(stale := b'{"id": 1, "text": "hello", "label": "stale"}')
    [original] = topic.brokers.read(topic.name)
    topic.write(b'{"id": 1, "text": "hello", "label": "corrected"}')
    topic.write(stale, headers=[("first-place", b"%d:%d:%d" % first_place(original))])

    stream_nb(*learn)

    with closing(Redis.from_url(redis_url)) as redis:
        assert redis.hgetall(f"snb:{{{name}}}:classes") == {b"corrected": b"1"}


def test_a_record_refused_again_keeps_its_first_place(topic):
    topic.refuse(topic.record(7))
    topic.show("--resend")
    topic.refuse(*topic.brokers.read(topic.name))
    topic.show("--resend")

    assert [first_place(record) for record in topic.brokers.read(topic.name)] == [(1000, 0, 7)] * 2


@pytest.mark.parametrize("client", CLIENTS, ids=str)
@pytest.mark.parametrize("policy", ["compact", "delete,compact"])
def test_nothing_is_re_sent_over_the_newer_records_of_a_compacted_topic(
    kafka, new_topic, client, policy
):
    with closing(Kafka(kafka)) as brokers:
        topic = Topic(brokers, kafka, new_topic(cleanup_policy=policy))
        topic.refuse(topic.record(0, key=b"ann"))
        with pytest.raises(StreamNBError, match="is compacted"):
            topic.show("--resend", f"--client={client}")
        assert topic.values() == []
        assert topic.report()["reasons"]["no_label"]["waiting"] == 1
