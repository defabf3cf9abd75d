"""The peers' trained models. They take long to train, so they are kept in the user's cache."""

import pickle
from functools import partial
from hashlib import sha256

import sklearn
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from benchmarks.data import labels_of, texts_of
from benchmarks.peers import fast_text
from deploy.local.cache import cached


def scikit_learn():
    return make_pipeline(CountVectorizer(binary=True, ngram_range=(1, 2)), MultinomialNB(alpha=0.1))


def scikit_learn_file(data):
    def fill(folder):
        folder.mkdir(parents=True)
        model = scikit_learn().fit(texts_of(data.train), labels_of(data.train))
        (folder / "model").write_bytes(pickle.dumps(model))

    return _cached(data, (sklearn.__version__, scikit_learn()), fill) / "model"


def fast_text_folder(data):
    fill = partial(fast_text.train, texts_of(data.train), labels_of(data.train))
    return _cached(data, fast_text.SETTINGS, fill)


def _cached(data, settings, fill):
    digest = sha256(repr(settings).encode() + data.training_file.read_bytes()).hexdigest()
    return cached(f"benchmark-peer-{digest[:16]}", fill)
