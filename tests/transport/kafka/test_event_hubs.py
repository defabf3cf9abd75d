"""Event Hubs closes the connection on a large request. So does a broker that is told to."""

import pytest

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.transport.kafka import CLIENTS
from stream_nb.transport.kafka.settings import EVENT_HUBS_REQUEST_BYTES, Settings


def test_its_address_brings_its_limits_and_the_file_still_wins(monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA__SESSION_TIMEOUT_MS", "45000")
    settings = Settings.load("shop.servicebus.windows.net:9093", None)
    assert settings.number("message.max.bytes") < EVENT_HUBS_REQUEST_BYTES
    assert 20_000 < settings.number("request.timeout.ms") < settings.number("delivery.timeout.ms")
    assert settings.number("session.timeout.ms") == 45_000


def test_hanging_up_on_a_large_request_is_explained(own_kafka, connect, opened):
    broker = own_kafka({"socket.request.max.bytes": EVENT_HUBS_REQUEST_BYTES})
    hasty = {"request_timeout_ms": 1000, "delivery_timeout_ms": 1500}

    def deliver(cluster, *sizes):
        sink = opened(cluster.sink())
        sink.send_many("hub", [None] * len(sizes), [b"x" * size for size in sizes])
        sink.flush()

    for client in CLIENTS:
        advised = connect(broker.address, client, message_max_bytes=1_000_000)
        advised.create_topic("hub", 8)
        with pytest.raises(Unavailable, match=r"Event Hubs .* set message\.max\.bytes=1000000"):
            deliver(connect(broker.address, client, **hasty), 1_047_000)
        deliver(advised, *[200_000] * 20)
        with pytest.raises(StreamNBError, match="a record is too large") as raised:
            deliver(advised, 1_047_000)
        assert not isinstance(raised.value, Unavailable)
