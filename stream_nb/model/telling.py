"""Which features mark a class, and what the counts of one feature are."""

from contextlib import suppress
from heapq import nlargest
from itertools import chain

import numpy as np
from msgspec import Struct

from stream_nb.arrays import Floats, Ints
from stream_nb.fields.fields import bin_of
from stream_nb.fields.numbering import Features
from stream_nb.fields.text import END, START, tokenize
from stream_nb.model import names
from stream_nb.model.counts import Counts
from stream_nb.model.tables import Tables
from stream_nb.spec import FieldType, Spec


class Telling(Struct):
    field: str
    feature: str
    count: int
    strength: float


class FeatureCounts(Struct):
    field: str
    feature: str
    counts: dict[str, int]  # by class, largest first


class FieldCopy:
    """One field's counts, copied so that they can be ranked while the model moves on."""

    def __init__(self, name: str, table: Counts, tables: Tables) -> None:
        self.name = name
        self._features, self._rows = table.everything()
        self._totals = table.totals.copy()
        self._columns = {label: tables.columns[label] for label in tables.classes}

    def strongest(self, most: int) -> dict[str, list[Telling]]:
        """List each class's strongest features.

        Strength is ln(1 + count) times the log of how much likelier the feature is in the class
        than outside it, so a feature must be both common there and rare elsewhere.
        """
        n_f, by_class, T = self._rows.sum(axis=1), self._rows.tocsc(), self._totals
        found = {}
        for label, c in self._columns.items():
            cells = slice(*by_class.indptr[c : c + 2])
            n, f = by_class.data[cells], by_class.indices[cells]
            elsewhere = (n_f[f] - n + 1) / (T.sum() - T[c] + 1)
            strength = np.log1p(n) * np.log(n / T[c] / elsewhere)
            found[label] = [
                Telling(self.name, self._features[f[i]], int(n[i]), float(strength[i]))
                for i in _largest(strength, most)
            ]
        return found

    def commonest(self, most: int) -> list[str]:
        return [self._features[i] for i in _largest(self._rows.sum(axis=1), most)]


class CountsCopy:
    """A copy of every counted field. Making it is quick; ranking it takes longer."""

    def __init__(self, spec: Spec, tables: Tables) -> None:
        self._labels = sorted(tables.classes)
        self.fields = [
            FieldCopy(name, table, tables)
            for name in spec.fields
            if (table := tables.families.get(names.family("counts", name)))
        ]

    def telling(self, most: int) -> dict[str, list[Telling]]:
        by_field = [field.strongest(most) for field in self.fields]
        return {
            label: nlargest(most, chain(*(f[label] for f in by_field)), key=lambda t: t.strength)
            for label in self._labels
        }


def telling(spec: Spec, tables: Tables, most: int) -> dict[str, list[Telling]]:
    """List each class's strongest features, over all fields. It takes one pass over the model."""
    return CountsCopy(spec, tables).telling(most)


def look_up(spec: Spec, tables: Tables, typed: str) -> list[FeatureCounts]:
    """Give a feature's counts in each counted field. It is normalised as events are."""
    result = []
    labels = list(tables.columns)
    for name, field in spec.fields.items():
        if (table := tables.families.get(names.family("counts", name))) is not None:
            feature = _as_feature(typed, field.type)
            row = table.take(Features.named([feature]))
            counts = sorted(zip(row.data.tolist(), row.indices.tolist(), strict=True), reverse=True)
            result.append(FeatureCounts(name, feature, {labels[c]: n for n, c in counts}))
    return result


def _as_feature(typed: str, type: FieldType) -> str:
    if type == "text":
        parts = ([part] if part in (START, END) else tokenize(part) for part in typed.split())
        return " ".join(word for part in parts for word in part)
    if type == "binned":
        with suppress(ValueError):
            return bin_of(float(typed))
    return typed


def _largest(values: Floats, most: int) -> Ints:
    """Give the places of the largest values above zero, in order. Ties go to the first."""
    least = np.partition(values, -most)[-most] if len(values) > most else 0
    places = np.flatnonzero((values >= least) & (values > 0))
    return places[np.argsort(-values[places], kind="stable")[:most]]
