"""Test a proposal's columns by cross-validation, and change it by what is found.

Whatever else a column might be is tried with that column *alone* in the spec, and replaces the
first guess if it does far better. The same tests find the columns that may be *leaks*: those that
predict the label so well that they may have been filled in after it. No test can tell a leak from a
good column, so the user is asked.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from stream_nb.analysis import columns as looks
from stream_nb.analysis.columns import Column, ProposedField
from stream_nb.analysis.draft import Proposal, spec_of
from stream_nb.analysis.folds import Folds, shuffled
from stream_nb.errors import BadEvent
from stream_nb.fields import Field
from stream_nb.kernels.types import Mask
from stream_nb.spec import Spec

# Columns are compared on part of the sample, and a smaller part if they are many.
FEWEST_COMPARED, MOST_COMPARED, MOST_CELLS = 150, 2000, 100_000
MOST_RETYPED = 300  # columns; with more, each keeps the type that it looks like
ENOUGH_TESTED = 1000  # events, after which no further fold is tested
QUESTION = "Is it known before the label is? If not, leave it out"


class Accuracy(NamedTuple):
    """Which of the events tested were predicted rightly."""

    is_right: Mask

    def __str__(self) -> str:
        return f"{self.is_right.mean():.1%}"

    @property
    def mistakes(self) -> int:
        return int((~self.is_right).sum())

    def beats(self, other: Self, share: float = 0.1) -> bool:
        """Tell whether it saves this share of the other's mistakes, and more than chance would."""
        saved, differing = other.mistakes - self.mistakes, (self.is_right != other.is_right).sum()
        return bool(saved >= share * other.mistakes and saved > 3 * np.sqrt(differing))


class Tester:
    """Cross-validates specs on at most so many rows, until `enough` of them are tested."""

    def __init__(
        self, columns: Mapping[str, Column], labels: Column, most: int, enough: int
    ) -> None:
        self.columns, self.rows = columns, shuffled(list(labels))[:most]
        self._labels = [labels[row] for row in self.rows]
        self._folds = [fold for fold in Folds.of(len(self.rows)) if fold.start < enough]
        self._known: dict[str, Accuracy] = {}
        [(commonest, _)] = Counter(self._labels).most_common(1)
        self.baseline = Accuracy(np.array(self._labels[: self._folds[-1].stop]) == commonest)

    def together(self, fields: Mapping[str, ProposedField]) -> Accuracy:
        if (key := repr(fields)) not in self._known:
            self._known[key] = self._test(Spec.parse(spec_of(fields)), self.columns)
        return self._known[key]

    def alone(self, proposed: ProposedField, column: Column) -> Accuracy:
        """Leave out `rich` and the fit, which cost much and change little."""
        options = {name: value for name, value in proposed.options.items() if name != "rich"}
        fields = {"column": {"type": proposed.type, **options}}
        return self._test(Spec.parse({"variant": "weighted", "fields": fields}), {"column": column})

    def _test(self, spec: Spec, columns: Mapping[str, Column]) -> Accuracy:
        values = [
            read_column(field, list(map(columns[path].get, self.rows)))[0]
            for path, field in spec.fields.items()
        ]
        folds = Folds(values, self._labels)
        found = [label for fold in self._folds for label in folds.predict(spec, fold)]
        return Accuracy(np.array(found) == self._labels[: len(found)])


def try_columns(proposal: Proposal, columns: Mapping[str, Column], labels: Column) -> None:
    """Choose each column's type, question the leaks, and see that the whole is worth its parts."""
    compared = np.clip(MOST_CELLS // max(len(columns), 1), FEWEST_COMPARED, MOST_COMPARED)
    enough = min(compared, ENOUGH_TESTED)
    tester, of_all = (Tester(columns, labels, most, enough) for most in (compared, len(labels)))
    classes = len(set(labels.values()))
    codes = {path for path, reason in proposal.left_out.items() if reason == looks.UNIQUE}
    alone = {path: _choose_type(proposal, tester, path) for path in proposal.columns}
    for path in proposal.fields:
        column = tester.columns[path]
        is_filled = {row: row in column for row in tester.rows}
        if len(set(map(str, column.values()))) <= classes:
            codes.add(path)
        if classes == 2 and not all(is_filled.values()):
            presence = tester.alone(ProposedField("category"), is_filled)
            if presence.beats(tester.baseline, 0.95):
                alone[path] = presence
                codes.add(path)
    _leave_out_copies(proposal, tester, alone, codes)
    _question_leaks(proposal, tester, alone)
    useful = {path for path in alone if alone[path].beats(tester.baseline)}
    # A text is slow to show its worth, so any sign of it will do.
    useful |= {path for path in proposal.texts if alone[path].mistakes < tester.baseline.mistakes}
    _leave_out_noise(proposal, of_all, useful)
    if proposal.fields:
        whole = of_all.together(proposal.fields)
        proposal.result = (
            f"Cross-validated on {len(labels):,} events, this spec gives {whole} "
            f"({whole.mistakes:,} mistakes in {len(whole.is_right):,} tests); "
            f"the commonest class gives {of_all.baseline}."
        )


def _choose_type(proposal: Proposal, tester: Tester, path: str) -> Accuracy:
    """Replace a column's guess with whatever does far better. Give its accuracy alone."""
    first, column = proposal.columns[path], tester.columns[path]
    best = tester.baseline if first.objection else tester.alone(first, column)
    is_wide = len(tester.columns) > MOST_RETYPED
    for other in [] if is_wide else _alternatives(first, column):
        found = tester.alone(other, column)
        is_better = found.beats(best) and found.beats(tester.baseline)
        if is_better and not refusals(other, list(column.values())):
            proposal.columns[path], best = other, found
    chosen = proposal.columns[path]
    if chosen.type == "text":  # Masks protect people, so only the user may turn them off.
        found = tester.alone(chosen._replace(options={**chosen.options, "mask": []}), column)
        if found.beats(best) and found.beats(tester.baseline):
            cost = f"it gives {best} alone with numbers and addresses masked, and {found} without"
            proposal.warn(path, f"{cost}; `mask = []` would store them in the model")
    return best


def _alternatives(first: ProposedField, column: Column) -> list[ProposedField]:
    """Times and row numbers get none: they may predict the sample, but no later event."""
    if not column or first.objection in (looks.CONSTANT, looks.TIME, looks.SERIAL, looks.PERSONAL):
        return []
    found = [first._replace(objection=None)] if first.objection else []
    if first.type in ("number", "binned"):
        other = "binned" if first.type == "number" else "number"
        if looks.mostly_repeat(list(column.values())):
            found += [ProposedField("category")]
        found += [ProposedField(other, first.options)]
    elif first.type == "category" and isinstance(next(iter(column.values())), str):
        found += [ProposedField("text", {"rich": True})]
    elif first.options.get("html"):
        found += [ProposedField("text", {"rich": True} if "rich" in first.options else {})]
    return found


def _leave_out_copies(
    proposal: Proposal, tester: Tester, alone: Mapping[str, Accuracy], codes: Collection[str]
) -> None:
    """Leave out the label in other words, if its name says so or a text can do without it.

    `codes` have a value for each class, or for each row, or are filled in for one class only.
    """
    label = proposal.keys["label"].casefold()
    texts = [path for path in proposal.texts if path not in codes]
    has_text = any(alone[path].beats(tester.baseline, 0.5) for path in texts)
    for path in proposal.fields:
        is_copy = path in codes and alone[path].beats(tester.baseline, 0.95)
        is_named = label in re.split(r"[\W_]+", path.casefold())
        if is_copy and (has_text or is_named) and len(proposal.fields) > 1:
            reason = (
                f"gives the label away ({alone[path]} alone); keep it only if it is known first"
            )
            proposal.leave_out(path, reason)


def _question_leaks(proposal: Proposal, tester: Tester, alone: Mapping[str, Accuracy]) -> None:
    """Mark the columns that do far better than the longest text, or with no text, barely err."""
    others, texts = proposal.fields, proposal.texts
    if not texts:
        for path in others:
            if len(others) > 1 and alone[path].beats(tester.baseline, 0.9):
                proposal.warn(path, f"it gives {alone[path]} alone. {QUESTION}")
        return
    text = max(texts, key=lambda path: sum(map(len, map(str, tester.columns[path].values()))))
    del others[text]
    if not others:
        return
    together = tester.together(others)
    best = min([together, *map(alone.__getitem__, others)], key=lambda each: each.mistakes)
    if best.beats(alone[text], 2 / 3) and best.beats(tester.baseline, 2 / 3):
        suspects = [path for path in others if alone[path].beats(tester.baseline)] or list(others)
        for path in suspects:
            jointly = f" and {together} with the other columns" if len(suspects) > 1 else ""
            figures = f"{alone[path]} alone{jointly}, where {text!r} gives {alone[text]}"
            proposal.warn(path, f"it gives {figures}. {QUESTION}")


def _leave_out_noise(proposal: Proposal, tester: Tester, useful: Collection[str]) -> None:
    """Many columns that tell nothing can drown the few that do, above all in a small sample."""
    fields = proposal.fields
    kept = {path: each for path, each in fields.items() if path in useful}
    if 0 < len(kept) < len(fields):
        whole, fewer = tester.together(fields), tester.together(kept)
        if fewer.beats(whole) and fewer.is_right.mean() > whole.is_right.mean() + 0.05:
            reason = f"tells nothing alone, and such columns bring {fewer} down to {whole}"
            for path in fields.keys() - kept.keys():
                proposal.leave_out(path, reason)


def read_each(
    read: Callable[[Any], Any], values: Iterable[Any]
) -> tuple[list[Any], list[BadEvent]]:
    """Read each value, with None for any that is refused. Give the refusals too."""
    found, errors = [], []
    for value in values:
        try:
            found.append(None if value is None else read(value))
        except BadEvent as error:
            found.append(None)
            errors.append(error)
    return found, errors


def read_column(field: Field, values: list[Any]) -> tuple[list[Any], list[BadEvent]]:
    try:
        return field.read_many(values), []
    except BadEvent:
        return read_each(field.read, values)


def refusals(proposed: ProposedField, values: list[Any]) -> list[BadEvent]:
    return read_column(Spec.parse(spec_of({"x": proposed})).fields["x"], values)[1]
