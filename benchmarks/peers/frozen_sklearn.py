"""Peer C: confluent-kafka, and a frozen scikit-learn model that predicts in batches.

Usage: frozen_sklearn.py KAFKA TOPIC OUTPUT TRAINING_FILE
"""

import gzip
import sys

from confluent_kafka import Consumer, Producer
from msgspec.json import decode, encode
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

servers, topic, output, training = sys.argv[1:]
with gzip.open(training) as lines:
    rows = list(map(decode, lines))
vectorizer = CountVectorizer(binary=True, ngram_range=(1, 2))
model = MultinomialNB(alpha=0.1)
model.fit(vectorizer.fit_transform(row["text"] for row in rows), [row["label"] for row in rows])

cluster = {"bootstrap.servers": servers}
producer = Producer(cluster | {"enable.idempotence": True})
consumer = Consumer(
    cluster | {"group.id": topic, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
)
consumer.subscribe([topic])
while True:
    if messages := consumer.consume(2048, 0.05):
        events = [decode(message.value()) for message in messages]
        probabilities = model.predict_proba(vectorizer.transform(e["text"] for e in events))
        labels = model.classes_[probabilities.argmax(axis=1)].tolist()
        confidences = probabilities.max(axis=1).tolist()
        for message, event, label, confidence in zip(
            messages, events, labels, confidences, strict=True
        ):
            prediction = {"id": event["id"], "label": label, "confidence": confidence}
            producer.produce(output, encode(prediction), message.key())
    producer.poll(0)
