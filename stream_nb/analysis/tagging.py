"""What `init` and `tune` do for tags: recognise them, and choose their features and threshold."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from stream_nb.analysis.folds import Folds
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.fields.tag_sets import listed, tags_of
from stream_nb.kernels.types import Floats, Mask
from stream_nb.learning.labels import Labelled
from stream_nb.learning.local import LocalModel
from stream_nb.model.events import Event
from stream_nb.model.scores import batches
from stream_nb.model.tags.by_tag import indicators
from stream_nb.model.tags.predictor import thresholds_of
from stream_nb.spec import Overrides, Spec

SEPARATORS = ",;|"
ENOUGH = 2500  # events tested, after which no further fold is


def settings_for(labels: Sequence[Any]) -> dict[str, Any]:
    """Give the spec's keys for labels that are sets, or nothing if each is one name.

    A mark separates tags if most of the parts that it gives are also met alone.

    >>> settings_for([["a"], ["a", "b"]]), settings_for(["a|b", "a", "b"]), settings_for(["a, b"])
    ({'multilabel': True}, {'multilabel': True, 'label_separator': '|'}, {})
    """
    for label in labels:
        with suppress(BadEvent):
            if not isinstance(label, dict) and len(listed(label)) > 1:
                return {"multilabel": True}
    texts = Counter(label.strip() for label in labels if isinstance(label, str))
    for mark in SEPARATORS:
        parts = [part.strip() for text in texts if mark in text for part in text.split(mark)]
        if parts and 2 * sum(part in texts for part in parts) > len(parts):
            return {"multilabel": True, "label_separator": mark}
    return {}


class TestedTags(NamedTuple):
    """The arrays are events × `tags`."""

    tags: list[str]
    truth: Mask
    chances: Floats

    def f1(self, spec: Spec, *, macro: bool = False) -> float:
        given = self.chances >= thresholds_of(spec, self.tags)
        hits, uses = (given & self.truth).sum(axis=0), given.sum(axis=0) + self.truth.sum(axis=0)
        if macro:
            return float(np.mean(2 * hits[uses > 0] / uses[uses > 0])) if uses.any() else 0.0
        return float(2 * hits.sum() / max(uses.sum(), 1))

    @property
    def log_loss(self) -> float:
        right = np.where(self.truth, self.chances, 1 - self.chances)
        return float(-np.log(right.clip(1e-15)).sum(axis=1).mean())


def cross_validated(
    settings: dict[str, Any],
    examples: Sequence[tuple[Event, str]],
    on_progress: Callable[[int], None] = lambda _: None,
) -> TestedTags:
    """Test shuffled examples a fold at a time, on a model that has learned the other folds."""
    plain = {key: settings[key] for key in ("label", "fields", "missing") if key in settings}
    labels = [label for _, label in examples]
    tags, found = sorted({tag for label in labels for tag in tags_of(label)}), []
    for fold in (fold for fold in Folds.of(len(examples)) if fold.start < ENOUGH):
        model = LocalModel(Overrides(plain | {"multilabel": True}), as_taught=True)
        others = [*examples[: fold.start], *examples[fold.stop :]]
        model.learn_many(Labelled(Event(None, event.content), label) for event, label in others)
        if (predictor := model.predictor()).untrained:
            raise StreamNBError("there are too few events with different tags to test on")
        for rows in batches(fold, predictor.tables):
            scores = predictor.scores([examples[row][0] for row in rows])
            found.append(np.zeros((len(rows), len(tags))))
            found[-1][:, np.searchsorted(tags, scores.classes)] = predictor.probabilities(scores)
        on_progress(fold.stop)
    chances = np.concatenate(found)
    return TestedTags(tags, indicators(labels[: len(chances)], tags), chances)
