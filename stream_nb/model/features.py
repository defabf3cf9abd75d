"""Which features mark a class, and what the counts of one feature are.

Under `scope`, each answer is about one scope, by its own names. With none given it names nothing.
"""

from collections.abc import Container

import numpy as np
from msgspec import Struct

from stream_nb.counts.delta import Delta, stream_of
from stream_nb.counts.scopes import own_name
from stream_nb.kernels import matrix
from stream_nb.kernels.matrix import COUNTS, LAYERS
from stream_nb.kernels.streams import padded
from stream_nb.kernels.types import Ints, Records
from stream_nb.model.tables import Tables
from stream_nb.model.tags.by_tag import indicators

CELLS_AT_ONCE = 500_000
_STRONG = np.dtype([("row", "i4"), ("count", "i8"), ("strength", "f8")])


class TopFeature(Struct):
    field: str
    feature: str
    count: int
    strength: float


class FeatureCounts(Struct):
    field: str
    feature: str
    counts: dict[str, int]  # by class or set of tags, largest first


def scope_number(tables: Tables, scope: str) -> int:
    """A scope that the model has not met gets 0, which has no classes."""
    tables.spec.check_scope(scope)
    return tables.scopes.get(scope, 0)


def alone(tables: Tables, scope: str | None) -> Tables:
    """Copy a scope's counts to tables of their own. Without scopes, give the tables themselves."""
    if not (scope or tables.is_scoped):
        return tables
    own, vocabulary = Tables(tables.spec.within(scope or "")), tables.vocabulary
    if scope and (number := scope_number(tables, scope)):
        cells = tables.cells(np.flatnonzero(vocabulary.scopes_of(slice(len(vocabulary))) == number))
        columns, places = np.unique(cells.columns // LAYERS, return_inverse=True)
        columns = own.columns_of(_names(tables, columns))[places] * LAYERS + cells.columns % LAYERS
        stream, owners = padded(vocabulary.stream(cells.rows)), vocabulary.tables_of(cells.rows)
        own.add(Delta(own.vocabulary.rows(stream, 0, owners, True), columns, cells.amounts))
    return own


def top_features(
    tables: Tables, most: int, scope: str | None = None
) -> dict[str, list[TopFeature]]:
    """List each class's strongest features, over all fields. It takes one pass over the model.

    Strength is ln(1 + count) times the log of how much likelier the feature is in the class than
    outside it, so a feature must be both common there and rare elsewhere.
    """
    tables = alone(tables, scope)
    tables.cover_rows()
    wanted = np.zeros(len(tables.tables), bool)
    wanted[list(_own_tables(tables).values())] = True
    features = tables.vocabulary.index.features[: len(tables.vocabulary)]
    if tables.spec.multilabel:
        by_name = _strongest_by_tag(tables, np.flatnonzero(wanted[features["table"]]), most)
    else:
        best = matrix.strongest(tables.matrix, features, wanted, most)
        by_name = {label: best[tables.columns[label]] for label in tables.labels}
    found = {}
    for label, candidates in by_name.items():
        held = candidates[candidates["strength"] > 0]
        names = tables.vocabulary.names(held["row"])
        owners = tables.vocabulary.tables_of(held["row"])
        found[label] = [
            TopFeature(tables.tables[table].field, name, count, strength)
            for name, table, (_, count, strength) in zip(names, owners, held.tolist(), strict=True)
        ]
    return found


def _strongest_by_tag(tables: Tables, rows: Ints, most: int) -> dict[str, Records]:
    from scipy.sparse import csr_array  # slow to import

    by_tag, totals = tables.spec.by_name(tables.classes), tables.row_counts()
    sets, having = csr_array(indicators(list(tables.columns), list(by_tag))), [*by_tag.values()]
    inside, outside = np.array(having), tables.events - np.array(having)
    best, owners = np.zeros(0, _STRONG), np.zeros(0, np.int64)
    for cells in tables.pieces(rows, CELLS_AT_ONCE):
        shape = len(totals), len(tables.columns)
        summed = (
            csr_array((cells.amounts, (cells.rows, cells.columns // LAYERS)), shape) @ sets
        ).tocoo()
        (row, tag), n = summed.coords, summed.data
        lift = (n + 0.5) / (inside[tag] + 1) * (outside[tag] + 1) / (totals[row] - n + 0.5)
        best = np.append(best, np.rec.fromarrays([row, n, np.log1p(n) * np.log(lift)], _STRONG))
        order = np.lexsort((-best["strength"], owners := np.append(owners, tag)))
        order = order[np.arange(len(order)) - owners[order].searchsorted(owners[order]) < most]
        best, owners = best[order], owners[order]
    return {name: best[owners == number] for number, name in enumerate(by_tag)}


def commonest(
    tables: Tables, fields: list[str], most: int, scope: str | None = None
) -> dict[str, list[str]]:
    """List the commonest features of some fields."""
    if not fields:
        return {}
    tables = alone(tables, scope)
    totals, own = tables.row_counts(), _own_tables(tables)
    owners, found = tables.vocabulary.tables_of(np.arange(len(totals))), {}
    for field in fields:
        rows = np.flatnonzero((owners == own[field]) & (totals > 0))
        order = np.argsort(-totals[rows], kind="stable")
        found[field] = tables.vocabulary.names(rows[order[:most]])
    return found


def look_up(
    tables: Tables, typed: str, fields: Container[str] | None = None, scope: str | None = None
) -> list[FeatureCounts]:
    """Give a feature's counts in each counted field, or in some. It is normalised as events are."""
    found = []
    for field, table in _own_tables(tables).items():
        if fields is not None and field not in fields:
            continue
        feature = _feature(tables, field, typed)
        stream = padded(stream_of([feature]))
        rows = tables.vocabulary.rows(stream, 0, np.array([table], np.int32), False)
        if scope:
            rows = tables.vocabulary.scoped(rows, np.array([scope_number(tables, scope)]), False)
        cells = tables.cells(rows)
        cells = cells.only(cells.columns % LAYERS == COUNTS)
        cells = cells.only(np.lexsort((-cells.columns, -cells.amounts)))
        names = _names(tables, cells.columns // LAYERS)
        by_class = dict(zip(names, cells.amounts.tolist(), strict=True))
        found.append(FeatureCounts(field, feature, by_class))
    return found


def names_of(tables: Tables, typed: str) -> dict[str, list[str]]:
    """Name what `look_up` reads, under the prefix of the hashes that may hold it."""
    own = _own_tables(tables).items()
    return {tables.tables[table].prefix(): [_feature(tables, field, typed)] for field, table in own}


def _names(tables: Tables, columns: Ints) -> list[str]:
    labels = map(list(tables.columns).__getitem__, columns.tolist())
    return [own_name(label) if tables.is_scoped else label for label in labels]


def _feature(tables: Tables, field: str, typed: str) -> str:
    return tables.spec.fields[field].feature(typed.encode(errors="replace").decode())


def _own_tables(tables: Tables) -> dict[str, int]:
    """Give the first table of each field that has features, in the spec's order."""
    first = {tables.tables[t].field: t for t in tables.layout.presence if tables.prunable[t]}
    return {field: first[field] for field in tables.spec.fields if field in first}
