"""Propose a spec from a sample of events.

The label and the id are found first. Each other column gets a guess from its looks (`columns.py`),
which is then tested (`column_trials.py`). What is found goes into a `Proposal` (`draft.py`).
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from stream_nb.analysis import columns as looks
from stream_nb.analysis import tagging
from stream_nb.analysis.column_trials import read_column, read_each, refusals, try_columns
from stream_nb.analysis.columns import Column, ProposedField, listed
from stream_nb.analysis.draft import Proposal
from stream_nb.analysis.folds import FOLDS, shuffled
from stream_nb.errors import SpecError, StreamNBError
from stream_nb.fields.numerals import Decimal
from stream_nb.fields.tag_sets import as_tags, by_tag, tags_of
from stream_nb.fields.values import as_label
from stream_nb.learning.times import event_time
from stream_nb.model.classes import ClassNames, TagNames
from stream_nb.model.events import Event, find
from stream_nb.spec import Spec
from stream_nb.spec.spec import MOST_FOR_TAGS

RARE = 0.02  # A column that fewer events fill counts as empty.
MOST_REFUSED = 0.05  # of a field's values; each costs its whole event

_EITHER_WAY = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")  # 1,250 may be a thousand or just over 1.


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
    proposal.scope = looks.find_scope(columns, labels)
    classes = len(set(labels.values()))
    if classes > 1 and len(labels) >= max(2 * classes, 2 * FOLDS):
        try_columns(proposal, columns, labels)
    if proposal.has_tags:
        _settle_for_tags(proposal, columns, sets)
    if not proposal.fields:
        why = "".join(f"; {path!r}: {reason}" for path, reason in proposal.left_out.items())
        raise SpecError(f"nothing besides the label {label!r} can be learned from{why}")
    return proposal


def _labels(path: str, column: Column) -> Column:
    names = ClassNames(Spec.parse({}), ())
    found, _ = read_each(lambda value: names.admit(as_label(value)), column.values())
    labels = {row: label for row, label in zip(column, found, strict=True) if label}
    if not labels:
        raise SpecError(f"{path!r} cannot be the label: no value of it is one short name")
    return labels


def _sets(events: Sequence[Mapping[str, Any]], path: str, separator: str | None) -> Column:
    names = TagNames(Spec.parse({"multilabel": True}), ())
    values = [find(event, path) for event in events]
    found, _ = read_each(lambda value: names.admit(as_tags(value, separator)), values)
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
        values = [read_column(f, [*map(columns[p].get, rows)])[0] for p, f in spec.fields.items()]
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
        elif looks.are_personal(path, values):
            found = ProposedField("category", objection=looks.PERSONAL)
        elif looks.is_id(path, values):
            reason = f"an id, with {len(set(values)):,} values in {len(values):,} rows"
            found = ProposedField(looks.name_type(values), objection=reason)
        else:
            found = looks.guess(path, values, usual_mark)
        proposal.columns[path] = found
        if found.objection:
            continue
        refused = refusals(found, values)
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
        read, _ = read_each(partial(event_time, name=path), columns[path].values())
        times = list(filter(None, read))
        if len(times) >= (1 - MOST_REFUSED) * rows:
            found[path] = "creat" in path.casefold(), np.median(times)
    return max(found, key=found.__getitem__, default=None)
