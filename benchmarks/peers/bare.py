"""The ceiling: consume and produce, with nothing in between.

Usage: bare.py KAFKA TOPIC OUTPUT CLIENT
"""

import sys

LINGER_MS = 2  # as in stream-nb


def kafka_python(servers, topic, output):
    from kafka import KafkaConsumer, KafkaProducer

    producer = KafkaProducer(
        bootstrap_servers=servers, enable_idempotence=True, linger_ms=LINGER_MS, batch_size=262_144
    )
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=servers,
        group_id=topic,
        auto_offset_reset="earliest",
        retry_backoff_ms=1,  # The client sometimes sleeps this long on records that it has fetched.
    )
    while True:
        for records in consumer.poll(1000, 2048).values():
            for record in records:
                producer.send(output, record.value, record.key)


def confluent(servers, topic, output):
    from confluent_kafka import Consumer, Producer

    cluster = {"bootstrap.servers": servers}
    producer = Producer(cluster | {"enable.idempotence": True, "linger.ms": LINGER_MS})
    consumer = Consumer(
        cluster | {"group.id": topic, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    )
    consumer.subscribe([topic])
    while True:
        if first := consumer.poll(0.1):
            for message in [first, *consumer.consume(2047, 0)]:
                while len(producer) > 90_000:  # Its queue holds 100,000.
                    producer.poll(0.01)
                producer.produce(output, message.value(), message.key())
        producer.poll(0)


*arguments, client = sys.argv[1:]
{"kafka-python": kafka_python, "confluent": confluent}[client](*arguments)
