"""Which features mark a class, and what the counts of one feature are."""

import numpy as np
from msgspec import Struct

from stream_nb.arrays import row_of_each_cell
from stream_nb.features.text import END, START, tokenize
from stream_nb.model import names
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec


class Telling(Struct):
    field: str
    feature: str
    count: int
    strength: float


class FeatureCounts(Struct):
    field: str
    feature: str
    counts: dict[str, int]  # by class, largest first


def telling(spec: Spec, tables: Tables, most: int) -> dict[str, list[Telling]]:
    """List each class's strongest features. It takes one pass over the model.

    Strength is ln(1 + count) times the log of how much likelier the feature is in the class than
    outside it, so a feature must be both common there and rare elsewhere.
    """
    found: dict[str, list[Telling]] = {label: [] for label in sorted(tables.classes)}
    for field in spec.fields:
        if table := tables.families.get(names.family("counts", field)):
            features, rows = table.everything()
            n, f, c, T = rows.data, row_of_each_cell(rows), rows.indices, table.totals
            elsewhere = (rows.sum(axis=1)[f] - n + 1) / (T.sum() - T[c] + 1)
            rows.data = np.log1p(n) * np.log(n / T[c] / elsewhere)
            by_class = rows.tocsc()
            for label, listed in found.items():
                start, end = by_class.indptr[tables.columns[label] : tables.columns[label] + 2]
                strength, places = by_class.data[start:end], by_class.indices[start:end]
                best = [i for i in np.argsort(-strength, kind="stable")[:most] if strength[i] > 0]
                chosen = [features[places[i]] for i in best]
                counts = tables.get(f"{names.family('counts', field)}:{label}", chosen)
                listed += map(Telling, [field] * most, chosen, counts, strength[best].tolist())
    return {k: sorted(v, key=lambda t: -t.strength)[:most] for k, v in found.items()}


def look_up(spec: Spec, tables: Tables, typed: str) -> list[FeatureCounts]:
    """Give a feature's counts in each counted field. In text, it is normalised as events are."""
    result = []
    labels = list(tables.columns)
    for name, field in spec.fields.items():
        if (table := tables.families.get(names.family("counts", name))) is not None:
            feature = _as_text_feature(typed) if field.type == "text" else typed
            row = table.take([feature])
            counts = sorted(zip(row.data.tolist(), row.indices.tolist(), strict=True), reverse=True)
            result.append(FeatureCounts(name, feature, {labels[c]: n for n, c in counts}))
    return result


def _as_text_feature(typed: str) -> str:
    parts = ([part] if part in (START, END) else tokenize(part) for part in typed.split())
    return " ".join(word for part in parts for word in part)
