"""Score a batch of events: the prior plus each field's evidence."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.fields.events import Event
from stream_nb.model.evidence import CountedEvidence, Evidence, GaussianEvidence
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec

T = TypeVar("T")


class Scores:
    """Log scores of events by class. Classes are in name order, so ties fall the same everywhere.

    Events given with `learned_as` are scored as if they had not been learned.
    """

    def __init__(
        self,
        spec: Spec,
        tables: Tables,
        events: Sequence[Event],
        learned_as: Sequence[str] | None = None,
    ) -> None:
        self.classes = sorted(tables.classes)
        self.columns = [tables.columns[label] for label in self.classes]
        own = np.array([tables.columns[label] for label in learned_as]) if learned_as else None
        self.fields: dict[str, Evidence] = {}
        for place, (name, field) in enumerate(spec.fields.items()):
            values = [event.values[place] for event in events]
            self.fields[name] = (
                GaussianEvidence(tables, name, values)
                if field.type == "number"
                else CountedEvidence(spec, tables, name, values, own)
            )
        parts = self.fields.values()
        self.prior = _log_prior(spec, tables, self.classes)
        self.joint: Floats = self.prior + sum(part.scores.take(self.columns, 1) for part in parts)
        self.evidence: Ints = np.sum([part.known for part in parts], axis=0, dtype=int)
        self.weight: Floats = np.sum([part.weight for part in parts], axis=0)

    @cached_property
    def best(self) -> Ints:
        return np.asarray(self.joint.argmax(axis=1))

    @cached_property
    def behind(self) -> Floats:
        """Each score less the event's best."""
        return np.asarray(self.joint - self.joint[np.arange(len(self.best)), self.best, None])

    @cached_property
    def log_posteriors(self) -> Floats:
        return np.asarray(self.behind - np.log(np.exp(self.behind).sum(axis=1, keepdims=True)))


def batches(events: Sequence[T], tables: Tables, most: int = 2048) -> Iterator[Sequence[T]]:
    """Cut events into batches whose scores stay small, however many classes there are."""
    size = min(most, 1_000_000 // max(len(tables.columns), 1))
    return (events[start : start + size] for start in range(0, len(events), size))


def _log_prior(spec: Spec, tables: Tables, classes: Sequence[str]) -> Floats:
    prior = spec.class_prior
    if isinstance(prior, dict):
        usual = sum(prior.values()) / len(prior)
        weights = np.array([prior.get(label, usual) for label in classes])
    elif prior == "uniform":
        weights = np.ones(len(classes))
    else:
        weights = np.array([tables.classes[label] for label in classes], float)
        weights += spec.traits.prior_events
    return np.asarray(np.log(weights / weights.sum()))
