"""Settings files and variables."""

import sys

import pytest

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.transport.kafka import Client, Kafka
from stream_nb.transport.kafka.settings import Settings
from tests.transport.kafka.helpers import Worker


def test_variables_win_over_the_file_and_stay_out_of_reprs(tmp_path, monkeypatch):
    path = tmp_path / "client.properties"
    path.write_text("# a comment\n\nsasl.mechanisms = PLAIN\nsasl.password=old\nclient.id=a=b\n")
    monkeypatch.setenv("STREAM_NB_KAFKA__SASL_PASSWORD", "hunter2")
    settings = Settings.load("localhost:9092", path)
    assert settings.values["sasl.mechanism"] == "PLAIN"
    assert settings.values["sasl.password"] == "hunter2"
    assert settings.values["client.id"] == "a=b"
    assert "hunter2" not in f"{settings!r} {settings.unavailable('it said hunter2')}"


def test_a_bad_file_is_reported_without_its_contents(tmp_path):
    path = tmp_path / "client.properties"
    with pytest.raises(StreamNBError, match=r"Cannot read .*client\.properties"):
        Settings.load("localhost:9092", path)
    path.write_text("client.id=a\nhunter2\n")
    with pytest.raises(StreamNBError, match="Line 2 of") as raised:
        Settings.load("localhost:9092", path)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("servers", ["", "host:port", "a:1,,b:2", "ann:hunter2@host:9092"])
def test_a_malformed_address_is_refused(servers):
    with pytest.raises(StreamNBError, match="must be host:port"):
        Settings.load(servers, None)


def test_an_address_that_promises_tls_is_never_sent_plain_text(monkeypatch):
    servers = "127.0.0.1:9092,ssl://127.0.0.1:9093"
    with pytest.raises(StreamNBError, match=r"ssl://, but security\.protocol is PLAINTEXT"):
        Settings.load(servers, None)
    monkeypatch.setenv("STREAM_NB_KAFKA__SECURITY_PROTOCOL", "SSL")
    assert Settings.load(servers, None).servers == servers


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [
        ("enable_auto_commit", "true", "enable.auto.commit cannot be changed"),
        ("isolation_level", "read_uncommitted", "isolation.level cannot be changed"),
        ("auto_offset_reset", "latest", "auto.offset.reset cannot be changed"),
        ("request_required_acks", "1", "acks cannot be changed"),
        ("topic_acks", "1", "topic.acks cannot be changed"),
        ("group_id", "mine", "use --group"),
        ("security_protocol", "SASL_SSL", "needs the Kafka setting sasl.mechanism"),
        ("security_protocol", "tls", "security.protocol"),
        ("session_timeout_ms", "soon", "session.timeout.ms"),
        ("no_such_setting", "1", "no.such.setting"),
    ],
)
def test_a_bad_setting_is_named(connect, kafka, client, setting, value, complaint):
    with pytest.raises(StreamNBError, match=complaint) as raised:
        connect(kafka, client, **{setting: value}).sink()
    assert not isinstance(raised.value, Unavailable)


def test_other_settings_reach_the_client_that_knows_them(
    connect, kafka, client, opened, new_topic, admin, name
):
    topic = new_topic(max_message_bytes=2000)
    cluster = connect(
        kafka, client, client_id="mine", compression_codec="zstd", fetch_min_bytes=1, acks="all"
    )
    out = opened(cluster.sink())
    out.send(topic, None, b"fits only if compressed" * 1000, ())
    out.flush()
    assert len(opened(Worker(cluster, topic, name, None)).drain()) == 1
    members = admin.describe_groups([name])[name]["members"]
    assert [member["client_id"] for member in members] == ["mine"]


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(StreamNBError, match="needs the `fast` extra"):
        Kafka("localhost:9092", Client.CONFLUENT)


def test_auto_takes_confluent_where_it_is_installed(connect, kafka, monkeypatch):
    with pytest.raises(StreamNBError, match=r"max\.request\.size.*use --client kafka-python"):
        connect(kafka, Client.AUTO, max_request_size=5).partitions("any")
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert connect(kafka, Client.AUTO, max_request_size=5).partitions("any") == 0
