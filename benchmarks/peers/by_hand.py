"""The usual hand-written learner: kafka-python, and a Redis round trip for each event.

Usage: by_hand.py KAFKA TOPIC REDIS_URL
"""

import json
import re
import sys
from itertools import pairwise

import redis
from kafka import KafkaConsumer

servers, topic, url = sys.argv[1:]
client = redis.Redis.from_url(url)
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=servers,
    group_id=topic,
    auto_offset_reset="earliest",
    max_poll_records=2048,
)
for record in consumer:
    event = json.loads(record.value)
    words = re.findall(r"\w+", event["text"].lower())
    key = f"{topic}:counts:{event['label']}"
    pipeline = client.pipeline(transaction=False)
    for feature in {*words, *map(" ".join, pairwise(words))}:
        pipeline.hincrby(key, feature)
    pipeline.hincrby(f"{topic}:classes", event["label"])
    pipeline.execute()
