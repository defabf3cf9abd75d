"""The classifier as a scikit-learn estimator. Only this module needs scikit-learn."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, is_multilabel, unique_labels
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from stream_nb.analysis import columns as looks
from stream_nb.api import reading
from stream_nb.api.classifier import Classifier
from stream_nb.fields.tag_sets import by_tag, listed
from stream_nb.fields.values import as_label, is_blank, is_number
from stream_nb.kernels.types import Floats
from stream_nb.spec import Spec

KEYS = Spec.__struct_encode_fields__
LEAST_TO_GUESS = 100  # values; fewer say little about how numbers are spread
MOST_TO_GUESS = 10_000


class StreamNB(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A streaming Naive Bayes estimator. Its parameters are the spec's keys; None is the default.

    >>> StreamNB().fit(["win a free prize", "lunch at noon?"], [1, 0]).predict(["free prize"])
    array([1])

    `X` is a sequence of texts or mappings, a frame, an array or a sparse matrix. Without `fields`,
    each column but ids and times becomes a field. Once it is fitted, `model_` is the `Classifier`
    underneath.

    For several labels, `y` is a matrix of 0 and 1 with a column for each, as `MultiLabelBinarizer`
    gives, and so are the predictions. With `multilabel=True` it may hold lists of tags instead.
    """

    classes_: Any
    model_: Classifier
    multilabel: bool | None
    label_separator: str | None

    def __init__(self, **spec: Any) -> None:
        if unknown := sorted(spec.keys() - KEYS):
            raise TypeError(f"StreamNB has no parameter {unknown[0]!r}")
        for key in KEYS:
            setattr(self, key, spec.get(key))

    # scikit-learn finds the parameters in the signature, to clone, tune and print an estimator.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter("self", Parameter.POSITIONAL_ONLY)]
        + [Parameter(key, Parameter.KEYWORD_ONLY, default=None) for key in KEYS]
    )

    def fit(self, X: Any, y: Any) -> Self:
        """Learn these events, and forget any others."""
        for fitted in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, fitted)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn these events too. `classes` may name some ahead, and new ones can always join."""
        is_first = not hasattr(self, "model_")
        if self.get_params()["scope"]:
            raise ValueError(
                "StreamNB takes no `scope`: an estimator has one `classes_` and cannot abstain, so "
                "a tenant would be given another's class. Use stream_nb.Classifier(scope=...)"
            )
        if y is None:
            raise ValueError("StreamNB requires y to be passed, but the target y is None")
        events = self._events(X, reset=is_first)
        if self.multilabel or (_is_matrix(y) and is_multilabel(y)):
            return self._fit_tags(events, y, classes, is_named=_is_named(X))
        if not is_first and self._has_tags:
            raise ValueError("the model was fitted on several labels, and y has one")
        y = column_or_1d(y, warn=True)
        check_consistent_length(events, y)
        check_classification_targets(y)
        known = [y, *([] if is_first else [self.classes_]), *([] if classes is None else [classes])]
        classes = unique_labels(*known)
        if is_first:
            self.model_ = Classifier(**self._spec(events, is_named=_is_named(X)))
        self.classes_ = classes.astype(object) if y.dtype == object else classes
        self.model_.learn_many(reading.TableRows(events), y.tolist())
        return self

    def _fit_tags(self, events: list[Any], y: Any, classes: Any, *, is_named: bool) -> Self:
        is_first = not hasattr(self, "model_")
        if not is_first and not self._has_tags:
            raise ValueError("the model was fitted on one label, and y has several")
        known = [] if is_first else self.classes_.tolist()
        if is_matrix := _is_matrix(y) and is_multilabel(y):
            rows = y.toarray() if issparse(y) else np.asarray(y)
            if known and rows.shape[1] != len(known):
                raise ValueError(f"y has {rows.shape[1]} columns, and had {len(known)} before")
            known = known or list(range(rows.shape[1]) if classes is None else classes)
            tags = [[known[column] for column in np.flatnonzero(row > 0)] for row in rows]
        else:
            tags = [listed(label, self.label_separator) for label in y]
            named = [*known, *chain.from_iterable(tags), *([] if classes is None else classes)]
            known = sorted(set(named))
        check_consistent_length(events, tags)
        if is_first:
            self.model_ = Classifier(**self._spec(events, is_named=is_named, has_tags=True))
        self.classes_, self._gives_matrix = np.array(known), is_matrix
        self.model_.learn_many(reading.TableRows(events), tags)
        return self

    @property
    def _has_tags(self) -> bool:
        return self.model_.predictor(calibrated=False).spec.multilabel

    def _predict_tags(self, events: list[Any]) -> Any:
        found = self.model_.predict_many(reading.TableRows(events))
        if None in found:  # All that was learned had one set of tags.
            found = [self.classes_[row > 0].tolist() for row in self._probabilities(events)]
        if not self._gives_matrix:
            return found
        return np.array([[tag in tags for tag in self.classes_.tolist()] for tags in found], int)

    def predict(self, X: Any) -> Any:
        """Give each event's class. Where the model would abstain, that is its likeliest."""
        check_is_fitted(self)
        events = self._events(X, reset=False)
        if self._has_tags:
            return self._predict_tags(events)
        labels, indexes = self.model_.predict_many(reading.TableRows(events)), self._indexes()
        found = np.array([indexes.get(label, -1) for label in labels], int)
        if unsure := np.flatnonzero(found < 0).tolist():
            found[unsure] = self._probabilities([events[index] for index in unsure]).argmax(axis=1)
        return self.classes_[found]

    def predict_proba(self, X: Any) -> Floats:
        """Give each event's probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        return self._probabilities(self._events(X, reset=False))

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle lacks the parameters that came after it was made."""
        super().__setstate__(dict.fromkeys(KEYS) | state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.categorical = accepted.dict = True
        tags.classifier_tags.multi_label = True
        return tags

    def _indexes(self) -> dict[Any, int]:
        return {label: index for index, label in enumerate(self.classes_.tolist())}

    def _probabilities(self, events: list[Any]) -> Floats:
        labels, learned = self.classes_.tolist(), self.model_.predictor().tables.classes
        if len(learned) < 2 and self._has_tags:
            has = [as_label(label) in by_tag(learned) for label in labels]
            return np.array([has] * len(events), float)
        if len(learned) < 2:  # Several labels may spell that one class, as "a" and "a " do.
            first = np.argmax([as_label(label) in learned for label in labels])
            return np.eye(len(labels))[[first] * len(events)]
        rows = self.model_.predict_proba_many(reading.TableRows(events))
        return np.array([[row.get(label, 0.0) for label in labels] for row in rows])

    def _spec(self, events: list[Any], *, is_named: bool, has_tags: bool = False) -> dict[str, Any]:
        spec = {key: _plain(value) for key, value in self.get_params().items() if value is not None}
        if "fields" not in spec and isinstance(events[0], Mapping):
            spec |= _guessed(events, spec.get("id"), is_named=is_named)
            if has_tags:  # They are scored from counted features only.
                spec["fields"] = {name: _binned(each) for name, each in spec["fields"].items()}
        return spec | {"multilabel": True} if has_tags else spec

    def _events(self, X: Any, *, reset: bool) -> list[Any]:
        if reading.is_frame(X) and len(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            fields = self.get_params()["fields"]
            if reset and fields:
                reading.columns_read(X, Spec.parse({"fields": fields}))
            if hasattr(self, "feature_names_in_") and set(X.columns) == set(self.feature_names_in_):
                return [row for part in reading.frame_rows(X, list(X.columns)) for row in part]
        elif items := _texts_or_mappings(X):
            return items
        X = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite="allow-nan"
        )
        if issparse(X):
            return list(_sparse_rows(X))
        if name := _only_vector(self.get_params()["fields"] or {}):
            return [{name: row} for row in X]
        return list(_dense_rows(X, self._column_names(X.shape[1])))

    def _column_names(self, columns: int) -> list[str]:
        """An array's columns are those of the frame that was fitted, or `fields` in their order."""
        names = list(getattr(self, "feature_names_in_", self.get_params()["fields"] or ()))
        return names if len(names) == columns else [f"x{index}" for index in range(columns)]


def _guessed(events: Sequence[Mapping[str, Any]], id: Any, *, is_named: bool) -> dict[str, Any]:
    """Choose the fields, and an id if none is given, by the looks that `init` goes by.

    Later events may fill a column that is constant or empty so far, so it stays. An array's columns
    were chosen by the caller, so all of them stay.
    """
    sample = events[:: max(len(events) // MOST_TO_GUESS, 1)]
    columns = {
        name: {row: e[name] for row, e in enumerate(sample) if not is_blank(e.get(name))}
        for name in dict.fromkeys(name for event in sample for name in event)
    }
    if id is None:
        id = "id" if "id" in columns or len(columns) == 1 else looks.find_id(columns) or "id"
    parts = id if isinstance(id, list) else [id]
    fields = {
        name: _field(name, list(column.values()), is_alone=len(columns) == 1)
        for name, column in columns.items()
        if name not in parts
    }
    kept = {
        name: each
        for name, each in fields.items()
        if not (is_named and (each.objection or looks.are_personal(name, columns[name].values())))
    }
    return {"id": id, "fields": {name: each.setting for name, each in (kept or fields).items()}}


def _field(name: str, values: list[Any], *, is_alone: bool) -> looks.ProposedField:
    """Object only to times and row numbers, and give only the options that reading needs."""
    if not values or looks.is_id(name, values):
        return looks.ProposedField(looks.name_type(values))  # A category reads numbers too.
    if len({isinstance(value, list | tuple | Mapping) for value in values}) > 1:
        raise TypeError(
            f"each value in column {name!r} of the X argument must be a string or a number, "
            "unless all are lists or maps of tokens"
        )
    found = looks.guess(name, [list(v) if type(v) is tuple else _plain(v) for v in values])
    if found.objection == looks.TIME:
        return found
    if len(values) < LEAST_TO_GUESS and all(map(is_number, values)):
        return looks.ProposedField("number")
    if found.objection == looks.SERIAL:
        return found
    if isinstance(values[0], str) and (is_alone or found.objection == looks.UNIQUE):
        return looks.ProposedField("text")
    return looks.ProposedField(found.type, {} if found.type == "text" else found.options)


def _binned(field: Any) -> Any:
    options = field if isinstance(field, dict) else {"type": field}
    return options | {"type": "binned"} if options["type"] == "number" else field


def _is_matrix(y: Any) -> bool:
    """Lists are one if they are as long as each other, and hold only 0 and 1."""
    if issparse(y) or hasattr(y, "__array__"):
        return bool(issparse(y) or np.asarray(y).ndim == 2)
    rows = y if isinstance(y, list | tuple) else ()
    are_rows = all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) for row in rows
    )
    return bool(rows) and are_rows and all(cell in (0, 1) for row in rows for cell in row)


def _is_named(X: Any) -> bool:
    return reading.is_frame(X) or bool(_texts_or_mappings(X))


def _dense_rows(array: Any, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    for row in array:
        cells = zip(names, row.tolist(), strict=True)
        yield {name: cell if cell == cell else None for name, cell in cells}  # NaN is missing.


def _sparse_rows(matrix: Any) -> Iterator[dict[str, Any]]:
    """Each column of a CSR matrix is a token. Weights, as of TF-IDF, round up to whole counts."""
    counts = np.ceil(np.abs(np.nan_to_num(matrix.data.astype(float)))).astype(np.int64)
    for start, end in pairwise(matrix.indptr):
        columns = map(str, matrix.indices[start:end].tolist())
        yield {"tokens": dict(zip(columns, counts[start:end].tolist(), strict=True))}


def _texts_or_mappings(X: Any) -> list[Any] | None:
    if not (isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1 or reading.is_series(X)):
        return None
    items = reading.cells(X) if reading.is_series(X) else list(X)
    return items if any(isinstance(item, str | Mapping) for item in items) else None


def _only_vector(fields: Mapping[str, Any]) -> str | None:
    types = [f.get("type") if isinstance(f, Mapping) else f for f in fields.values()]
    return next(iter(fields)) if types == ["vector"] else None


def _plain(value: Any) -> Any:
    """Grids are often made by NumPy, and a spec is plain data."""
    return value.item() if isinstance(value, np.generic) else value
