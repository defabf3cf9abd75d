"""Propose a spec from a sample of events, and test it on them.

Each column starts with a guess from its looks. Whatever else it might be is then cross-validated,
with that column *alone* in the spec, and replaces the guess if it does far better. The same tests
find the columns that may be *leaks*: those that predict the label so well that they may have been
filled in after it. No test can tell a leak from a good column, so the user is asked.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import tomli_w
from msgspec import Struct

from stream_nb.analysis import columns as looks
from stream_nb.analysis import tagging
from stream_nb.analysis.columns import Column, ProposedField, listed
from stream_nb.analysis.folds import FOLDS, Folds, shuffled
from stream_nb.errors import BadEvent, SpecError, StreamNBError
from stream_nb.fields import Field
from stream_nb.fields.numerals import Decimal
from stream_nb.fields.tag_sets import as_tags, by_tag, tags_of
from stream_nb.fields.values import as_label
from stream_nb.kernels.types import Mask
from stream_nb.learning.times import event_time
from stream_nb.model.classes import ClassNames, TagNames
from stream_nb.model.events import Event, find
from stream_nb.spec import Spec
from stream_nb.spec.spec import MOST_FOR_TAGS

RARE = 0.02  # A column that fewer events fill counts as empty.
MOST_REFUSED = 0.05  # of a field's values; each costs its whole event
MOST_TO_CROSS = 20  # fields, which make 190 pairs; each costs as much as a field
# Columns are compared on part of the sample, and a smaller part if they are many.
FEWEST_COMPARED, MOST_COMPARED, MOST_CELLS = 150, 2000, 100_000
MOST_RETYPED = 300  # columns; with more, each keeps the type that it looks like
ENOUGH_TESTED = 1000  # events, after which no further fold is tested
QUESTION = "Is it known before the label is? If not, leave it out"

_EITHER_WAY = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")  # 1,250 may be a thousand or just over 1.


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
            self._known[key] = self._test(Spec.parse(_spec_of(fields)), self.columns)
        return self._known[key]

    def alone(self, proposed: ProposedField, column: Column) -> Accuracy:
        """Leave out `rich` and the fit, which cost much and change little."""
        options = {name: value for name, value in proposed.options.items() if name != "rich"}
        fields = {"column": {"type": proposed.type, **options}}
        return self._test(Spec.parse({"variant": "weighted", "fields": fields}), {"column": column})

    def _test(self, spec: Spec, columns: Mapping[str, Column]) -> Accuracy:
        values = [
            _read_column(field, list(map(columns[path].get, self.rows)))[0]
            for path, field in spec.fields.items()
        ]
        folds = Folds(values, self._labels)
        found = [label for fold in self._folds for label in folds.predict(spec, fold)]
        return Accuracy(np.array(found) == self._labels[: len(found)])


class Proposal(Struct):
    """A spec's keys, each column that might be a field, and what a user should know of them."""

    keys: dict[str, Any] = {}
    columns: dict[str, ProposedField] = {}
    key_remarks: dict[str, str] = {}
    warnings: dict[str, list[str]] = {}  # by column
    time: str | None = None  # the column that a window could follow
    result: str = "There are too few events of each class to test the spec."

    @property
    def fields(self) -> dict[str, ProposedField]:
        return {path: each for path, each in self.columns.items() if not each.objection}

    @property
    def texts(self) -> list[str]:
        return [path for path, each in self.fields.items() if each.type == "text"]

    @property
    def left_out(self) -> dict[str, str]:
        """Give the reason for each column that is not a field."""
        return {path: each.objection for path, each in self.columns.items() if each.objection}

    @property
    def settings(self) -> dict[str, Any]:
        """Give the plain data that `Spec.parse` reads."""
        settings = _spec_of(self.fields) | self.keys
        if self.has_tags:
            settings.pop("crosses", None)
        return settings

    @property
    def has_tags(self) -> bool:
        return "multilabel" in self.keys

    def leave_out(self, path: str, reason: str) -> None:
        self.columns[path] = self.columns[path]._replace(objection=reason)

    def warn(self, path: str, warning: str) -> None:
        self.warnings.setdefault(path, []).append(warning)

    def toml(self) -> str:
        """Write the spec. A column that is left out is a comment, which a user can put back."""
        lines = [_line(key, value, self.key_remarks.get(key)) for key, value in self.keys.items()]
        if "crosses" in self.settings:
            lines += [_line("crosses", True, "also count each pair of category and binned fields")]
        if self.time:
            lines += [f"# {_line('time', self.time, 'with `window`, old events stop counting')}"]
            lines += [f"# {_line('window', '90d')}"]
        lines += ["", "[fields]"]
        for path, each in self.fields.items():
            lines.append(_line(path, each.setting, "; ".join(self.warnings.get(path, ()))))
        for path, reason in self.left_out.items():
            lines.append(f"# {_line(path, self.columns[path].setting, reason)}")
        return "\n".join(lines) + "\n"


def propose(
    events: Sequence[Mapping[str, Any]],
    label: str | None = None,
    *,
    is_table: bool = False,
    mapped: Collection[str] = (),
) -> Proposal:
    """Look the events over. Those from a table hold strings, some of which mean no value.

    The events hold each `mapped` name beside the column that it came from, which is passed over.

    >>> tickets = [("bug", "It fails to start"), ("idea", "Add a dark theme"), ("bug", "It hangs")]
    >>> print(propose([{"kind": kind, "title": title, "v": 1} for kind, title in tickets]).toml())
    label = "kind"
    <BLANKLINE>
    [fields]
    title = { type = "text", rich = true }
    # v = "number"  # the same in every row
    <BLANKLINE>
    """
    columns, usual = dict(looks.gather(dict(enumerate(events)))), Spec.parse({}).missing
    renamed = [columns[name] for name in mapped if name in columns]
    columns = {path: c for path, c in columns.items() if path in mapped or c not in renamed}
    spellings = looks.missing_spellings(columns.values(), usual) if is_table else []
    for path, column in columns.items():
        columns[path] = {row: cell for row, cell in column.items() if cell not in spellings}
    if not any(columns.values()):
        raise SpecError("there are no events to propose a spec from")

    label = looks.find_label(columns, label)
    given = columns.pop(label)
    proposal = Proposal({"label": label} | tagging.settings_for(list(given.values())))
    sets = _sets(events, label, proposal.keys.get("label_separator")) if proposal.has_tags else {}
    labels = _main_tags(sets) or _labels(label, given)
    if proposal.has_tags:
        proposal.key_remarks["multilabel"] = "an event has any number of tags"
    if unlabelled := len(events) - len(labels):
        remark = f"{unlabelled:,} of {len(events):,} rows have none that can be used"
        proposal.key_remarks["label"] = remark
    if id := looks.find_id(columns):
        proposal.keys["id"] = id
        del columns[id]
    elif any(key.casefold() == "id" for event in events for key in event):  # the default id
        proposal.keys["id"] = False
        proposal.key_remarks["id"] = "an id must be nearly unique, or it merges separate events"
    if spellings:
        proposal.keys["missing"] = list(dict.fromkeys([*usual, *spellings]))
        remark = f"found {listed(spellings)}; take out any that is a real value"
        proposal.key_remarks["missing"] = remark

    _guess_fields(proposal, columns, len(events))
    proposal.time = _find_time(proposal, columns, len(events))
    classes = len(set(labels.values()))
    if classes > 1 and len(labels) >= max(2 * classes, 2 * FOLDS):
        _test(proposal, columns, labels)
    if proposal.has_tags:
        _settle_for_tags(proposal, columns, sets)
    if not proposal.fields:
        why = "".join(f"; {path!r}: {reason}" for path, reason in proposal.left_out.items())
        raise SpecError(f"nothing besides the label {label!r} can be learned from{why}")
    return proposal


def _labels(path: str, column: Column) -> Column:
    names = ClassNames(Spec.parse({}), ())
    found, _ = _read(lambda value: names.admit(as_label(value)), column.values())
    labels = {row: label for row, label in zip(column, found, strict=True) if label}
    if not labels:
        raise SpecError(f"{path!r} cannot be the label: no value of it is one short name")
    return labels


def _sets(events: Sequence[Mapping[str, Any]], path: str, separator: str | None) -> Column:
    names = TagNames(Spec.parse({"multilabel": True}), ())
    values = [find(event, path) for event in events]
    found, _ = _read(lambda value: names.admit(as_tags(value, separator)), values)
    return {row: label for row, label in enumerate(found) if label}


def _main_tags(sets: Column) -> Column:
    """Columns are compared on one tag for each event: the commonest that it has."""
    events = by_tag(Counter(sets.values()))
    return {row: max(tags_of(s), key=events.__getitem__, default=s) for row, s in sets.items()}


def _settle_for_tags(proposal: Proposal, columns: Mapping[str, Column], sets: Column) -> None:
    """Keep to the fields that tags can be scored from, and test the spec on whole sets."""
    for path, each in proposal.fields.items():
        if each.type == "number":
            proposal.columns[path] = each._replace(type="binned")
        elif each.type == "vector":
            proposal.leave_out(path, "tags are not scored from vectors")
    for path in sorted(proposal.fields, key=lambda p: p not in proposal.texts)[MOST_FOR_TAGS:]:
        proposal.leave_out(path, f"tags take at most {MOST_FOR_TAGS} fields")
    proposal.result = Proposal().result
    if proposal.fields and len(rows := shuffled(list(sets))) >= 2 * FOLDS:
        spec = Spec.parse(proposal.settings)
        values = [_read_column(f, [*map(columns[p].get, rows)])[0] for p, f in spec.fields.items()]
        examples = [
            (Event(None, content), sets[row]) for row, *content in zip(rows, *values, strict=True)
        ]
        with suppress(StreamNBError):
            tested = tagging.cross_validated(proposal.settings, examples)
            proposal.result = (
                f"Cross-validated on {len(rows):,} events with {len(tested.tags):,} tags, this "
                f"spec gives a micro F1 of {tested.f1(spec):.1%}. `tune` finds the best threshold."
            )


def _guess_fields(proposal: Proposal, columns: Mapping[str, Column], rows: int) -> None:
    marks = {path: looks.decimal_mark(column.values()) for path, column in columns.items()}
    usual_mark: Decimal = "," if set(marks.values()) - {None} == {","} else "."
    for path, column in columns.items():
        values = list(column.values())
        if not values:
            found = ProposedField("category", objection="empty")
        elif looks.is_id(path, values):
            reason = f"an id, with {len(set(values)):,} values in {len(values):,} rows"
            found = ProposedField(looks.name_type(values), objection=reason)
        else:
            found = looks.guess(path, values, usual_mark)
        proposal.columns[path] = found
        if found.objection:
            continue
        refused = _refused(found, values)
        if len(values) < RARE * rows:
            proposal.leave_out(path, "empty in nearly every row")
        elif len(refused) > MOST_REFUSED * len(values):
            proposal.leave_out(path, f"{len(refused):,} rows have a value that {refused[0]}")
        elif refused:
            proposal.warn(path, f"it costs {len(refused):,} rows, as their value {refused[0]}")
        if found.type in ("number", "binned") and not marks[path]:
            cell = next((v for v in values if type(v) is str and _EITHER_WAY.fullmatch(v)), "")
            for number in looks.as_numbers([cell], usual_mark):
                proposal.warn(path, f"{cell!r} is read as {number:g}; `decimal` can change that")


def _find_time(proposal: Proposal, columns: Mapping[str, Column], rows: int) -> str | None:
    """Of the times that nearly every row has, prefer a creation's, and then the latest."""
    found = {}
    for path in (path for path, reason in proposal.left_out.items() if reason == looks.TIME):
        times = list(filter(None, _read(partial(event_time, name=path), columns[path].values())[0]))
        if len(times) >= (1 - MOST_REFUSED) * rows:
            found[path] = "creat" in path.casefold(), np.median(times)
    return max(found, key=found.__getitem__, default=None)


def _test(proposal: Proposal, columns: Mapping[str, Column], labels: Column) -> None:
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
        if is_better and not _refused(other, list(column.values())):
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
    if not column or first.objection in (looks.CONSTANT, looks.TIME, looks.SERIAL):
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


def _spec_of(fields: Mapping[str, ProposedField]) -> dict[str, Any]:
    """Give a spec for these fields. Its label is a reserved name, which no field can have."""
    crossed = sum(each.type in ("category", "binned") for each in fields.values())
    crosses = {"crosses": True} if 2 <= crossed <= MOST_TO_CROSS else {}
    settings = {path: each.setting for path, each in fields.items()}
    return {"label": "retract", **crosses, "fields": settings}


def _read(read: Callable[[Any], Any], values: Iterable[Any]) -> tuple[list[Any], list[BadEvent]]:
    """Read each value, with None for any that is refused. Give the refusals too."""
    found, refusals = [], []
    for value in values:
        try:
            found.append(None if value is None else read(value))
        except BadEvent as error:
            found.append(None)
            refusals.append(error)
    return found, refusals


def _read_column(field: Field, values: list[Any]) -> tuple[list[Any], list[BadEvent]]:
    try:
        return field.read_many(values), []
    except BadEvent:
        return _read(field.read, values)


def _refused(proposed: ProposedField, values: list[Any]) -> list[BadEvent]:
    return _read_column(Spec.parse(_spec_of({"x": proposed})).fields["x"], values)[1]


def _line(key: str, value: Any, remark: str | None = None) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(_line(*pair) for pair in value.items())
        line = tomli_w.dumps({key: 0}).removesuffix("0\n") + f"{{ {pairs} }}"
    elif isinstance(value, list):  # tomli_w would give each item a line.
        line = f"{key} = {json.dumps(value)}"
    else:
        line = tomli_w.dumps({key: value}).rstrip("\n")
    return f"{line}  # {remark}" if remark else line
