"""Pickles of format 1 look for `Classifier` in this module."""

import sys


def __getattr__(name: str) -> object:
    if name != "Classifier":
        raise AttributeError(name)
    return sys.modules["stream_nb"].Classifier
