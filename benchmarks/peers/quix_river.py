"""Quix Streams with river's MultinomialNB, on binary words and pairs.

Usage: quix_river.py KAFKA TOPIC OUTPUT TRAINING_FILE
"""

import json
import sys
from tempfile import TemporaryDirectory

from quixstreams import Application
from river.feature_extraction import BagOfWords
from river.naive_bayes import MultinomialNB

servers, topic, output, training = sys.argv[1:]
bag, model = BagOfWords(ngram_range=(1, 2), strip_accents=False), MultinomialNB(alpha=0.1)


def features(event):
    return dict.fromkeys(bag.transform_one(event["text"]), 1)


def predict(event):
    probabilities = model.predict_proba_one(features(event))
    label = max(probabilities, key=probabilities.get)
    return {"id": event["id"], "label": label, "confidence": probabilities[label]}


with open(training, "rb") as lines:
    for row in map(json.loads, lines):
        model.learn_one(features(row), row["label"])

with TemporaryDirectory() as state:
    app = Application(
        servers, consumer_group=topic, auto_offset_reset="earliest", state_dir=state, loglevel=None
    )
    app.dataframe(app.topic(topic)).apply(predict).to_topic(app.topic(output))
    app.run()
