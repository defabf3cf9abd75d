"""Which class a label stands for, and which class names look like mistakes.

A *label* is what a record says, and a *class* is what the model counts it under. One table leads
from the first to the second. It holds the spec's `relabel`, and each class under its own name. A
label that is not in it is looked up again by its folded name, so that `Billing ` finds `billing`.
If that fails too, it starts a class, unless the spec lists the `classes`.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from stream_nb import limits
from stream_nb.counts.scopes import names_within, qualified, scope_name, unqualified
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.tag_sets import relabelled, spelled, tags_of
from stream_nb.fields.values import folded_name
from stream_nb.model.events import Events
from stream_nb.spec import Spec
from stream_nb.spelling import near_name, near_pairs

log = logging.getLogger(__name__)

SHORTEST_FOLDED = 3  # characters: `M` and `m`, or `Co` and `CO`, are often different things
MOST_DOUBTS = 10  # pairs of near names that are reported
MOST_SAID = 1000  # remarks, after which a process has made its point
RETIRED = "the spec's `relabel` retires the label's class"
LEAST_SPLIT, SPLIT_SHARE = 3, 0.02  # records that look like one for each tag; their share
SPLIT = (
    "Events seem to come as one record for each tag. A record replaces its event's tags, or with "
    "no id says that the event has no others, so send all of an event's tags in one list."
)

Label = str | None  # None retracts an event


class ClassNames:
    """Leads labels to the `classes` of one model. With `as_taught`, it folds none of them.

    >>> names = ClassNames(Spec.parse({"relabel": {"biling": "billing"}}), ["sales"])
    >>> names.admit_all(["Sales", "biling", "Tech  Support", None, "tech support"])
    ['sales', 'billing', 'Tech  Support', None, 'Tech  Support']
    """

    def __init__(self, spec: Spec, classes: Collection[str], *, as_taught: bool = False) -> None:
        self._spec, self._folds = spec, spec.normalisation > 1 and not as_taught
        self._relabel = spec.relabel or {}
        self._remarks: dict[str, None] = {}  # in the order in which they came up
        self._said = 0
        self._checked = set[str]()  # the classes as they were last searched for slips
        self._listed: list[str] | None = None
        self._begin(classes)

    def follow(self, classes: Collection[str], listed: list[str] | None = None) -> None:
        """Take up the model's classes as they now are. `listed` is replaced when they change."""
        are_same, self._listed = listed is not None and listed is self._listed, listed
        if len(classes) != len(self.classes) or not (are_same or self.classes.issuperset(classes)):
            self._begin(classes)

    def class_of(self, label: str) -> str:
        """Give the class that a label would be counted under. This raises `BadEvent`."""
        found = self._table.get(label)
        if found is None and self._folds:
            found = self._by_folded.get(_folded(label))
            if found:
                self._remark(f"The label {label!r} is read as the class {found!r}.")
        if found == "":
            raise BadEvent(Reason.UNKNOWN_CLASS, RETIRED)
        if found is None and self._spec.classes:
            raise BadEvent(Reason.UNKNOWN_CLASS, "the label is not among the spec's `classes`")
        return found or label

    def is_retired(self, label: str) -> bool:
        found = self._table.get(label)
        return (self._by_folded.get(_folded(label)) if found is None else found) == ""

    def admit(self, label: Label) -> Label:
        """Do the same for a label that is to be learned, and which may so start a class."""
        if label is None:
            return None
        name = self.class_of(label)
        if name not in self.classes:
            if len(self.classes) >= limits.CLASSES:
                most = f"the model has {limits.CLASSES:,} classes, which is the limit"
                raise BadEvent(Reason.TOO_MANY_CLASSES, most)
            self.classes.add(name)
            self._enter(name, name)
        return name

    def admit_all(self, labels: Sequence[Label]) -> Sequence[Label]:
        names = {label: self.admit(label) for label in dict.fromkeys(labels)}
        return labels if list(names) == list(names.values()) else list(map(names.get, labels))

    def reconciled(
        self, labels: Sequence[Label], spec: Spec, classes: Collection[str]
    ) -> Sequence[Label]:
        """Respell admitted labels for the version of the model that they are committed to.

        Meanwhile a class may have been started under another spelling, merged, renamed or retired.
        A retired one gives "".
        """
        relabel, distinct = spec.relabel or {}, set(labels) - {None}
        if distinct.isdisjoint(relabel) and not (self._folds and distinct.difference(classes)):
            return labels
        current, names = ClassNames(spec, classes, as_taught=not self._folds), dict[Label, Label]()
        for label in dict.fromkeys(labels):
            names[label] = "" if label and relabel.get(label) is False else label
            with suppress(BadEvent):  # It was admitted, and that stands.
                names[label] = current.admit(label)
        for remark in current._remarks:
            self._remark(remark)
        return list(map(names.get, labels))

    def notice(self, events: Events, labels: Sequence[Label]) -> None:
        """Look over some labels that are about to be learned, and warn if they seem mistaken."""

    def news(self) -> list[str]:
        """Give what a person should hear about the labels so far, each thing once."""
        # A check takes 50 µs for each class, so among thousands it waits for a few new ones.
        if len(self.classes - self._checked) > len(self._checked) // 1000:
            self._checked = set(self.classes)
            for doubt in doubts(self._spec, self.classes):
                self._remark(doubt)
        said, self._said = self._said, len(self._remarks)
        return list(islice(self._remarks, said, None))

    def _begin(self, classes: Collection[str]) -> None:
        self.classes = set(classes)  # with those admitted since
        self._table: dict[str, str] = {}  # A retired class leads to "".
        self._by_folded: dict[str, str] = {}
        for name in self._spec.classes or sorted(classes):
            if name not in self._relabel:
                self._enter(name, name)
        for new in self._relabel.values():
            if isinstance(new, str) and new not in self._table:
                self._enter(new, self._by_folded.get(_folded(new), new))
        for old, new in self._relabel.items():
            self._enter(old, self._table[new] if isinstance(new, str) else "")

    def _enter(self, label: str, name: str) -> None:
        self._table[label] = name
        if self._folds:
            self._by_folded.setdefault(_folded(label), name)

    def _remark(self, remark: str) -> None:
        if len(self._remarks) < MOST_SAID:
            self._remarks[remark] = None


class TagNames(ClassNames):
    """Leads each tag of a set through the same table. A retired tag is just left out.

    >>> spec = Spec.parse({"multilabel": True, "relabel": {"maize": "corn", "misc": False}})
    >>> TagNames(spec, ['["wheat"]']).admit('["Wheat","corn","maize","misc"]')
    '["corn","wheat"]'
    """

    def __init__(self, spec: Spec, classes: Collection[str], *, as_taught: bool = False) -> None:
        self._tags = ClassNames(spec, (), as_taught=as_taught)
        self._last: tuple[object, str] = None, ""  # an event, and its label if that is one tag
        self._split = 0  # records that seemed to add a tag to the one before
        super().__init__(spec, classes, as_taught=as_taught)

    def class_of(self, label: str) -> str:
        return self._table.get(label) or spelled(self._tags_in(label))

    def admit(self, label: Label) -> Label:
        if label is None or label in self._table:
            return label and self._table[label]
        tags = self._tags_in(label)
        if spelled(tags) not in self.classes and len(self.classes) >= limits.CLASSES:
            most = f"the model has {limits.CLASSES:,} different sets of tags, which is the limit"
            raise BadEvent(Reason.TOO_MANY_CLASSES, most)
        name = spelled(str(self._tags.admit(tag)) for tag in tags)
        self.classes.add(name)
        self._table[name] = name
        return name

    def reconciled(
        self, labels: Sequence[Label], spec: Spec, classes: Collection[str]
    ) -> Sequence[Label]:
        new = [label for label in dict.fromkeys(labels) if label and label not in classes]
        if not (new or spec.relabel):
            return labels
        tags = list(dict.fromkeys(tag for label in filter(None, labels) for tag in tags_of(label)))
        now = self._tags.reconciled(tags, spec, _all_tags(classes))
        names = {tag: name or "" for tag, name in zip(tags, now, strict=True) if name != tag}
        return [label and relabelled(label, names) for label in labels] if names else labels

    def notice(self, events: Events, labels: Sequence[Label]) -> None:
        """Warn once of one record for each tag, which shows as one event with tag after tag.

        Corrections look the same, so records that are apart count only until some event has two.
        """
        if self._split >= LEAST_SPLIT:
            return
        are_single, by_id = (
            all(len(tags_of(name)) < 2 for name in self.classes),
            dict[object, str](),
        )
        for event, label in zip(events.rows(), labels, strict=True):
            key, tag = (
                event.id or event.content,
                label if label and len(tags_of(label)) == 1 else "",
            )
            before = self._last[1] if key == self._last[0] else by_id.get(event.id)
            self._split += bool(tag and before and tag != before)
            self._last = key, tag
            if are_single and event.id:
                by_id[event.id] = tag
        if self._split >= max(LEAST_SPLIT, SPLIT_SHARE * len(labels)):
            log.warning(SPLIT)
        elif len(labels) > 1 / SPLIT_SHARE:
            self._split = 0

    def news(self) -> list[str]:
        return self._tags.news()

    def _begin(self, classes: Collection[str]) -> None:
        self.classes, self._table = set(classes), {}
        self._tags.follow(_all_tags(classes))

    def _tags_in(self, label: str) -> list[str]:
        return [self._tags.class_of(t) for t in tags_of(label) if not self._tags.is_retired(t)]


class ScopedNames(ClassNames):
    """Leads each qualified label through a table of its scope's own, made when it is needed.

    >>> ScopedNames(Spec.parse({"scope": "to"}), ["a:spam"]).admit_all(["a:Spam", "b:Spam"])
    ['a:spam', 'b:Spam']
    """

    def __init__(self, spec: Spec, classes: Collection[str], *, as_taught: bool = False) -> None:
        self._as_taught, self._followed = as_taught, classes
        super().__init__(spec, classes, as_taught=as_taught)

    def follow(self, classes: Collection[str], listed: list[str] | None = None) -> None:
        if classes is not self._followed:
            super().follow(classes, listed)
        self._followed = classes

    def class_of(self, label: str) -> str:
        scope, own = unqualified(label)
        return qualified(scope, self.within(scope).class_of(own))

    def admit(self, label: Label) -> Label:
        may_be_led = self._relabel or self._spec.classes or label in self._spec.own_relabel
        if label is None or (label in self.classes and not may_be_led):
            return label
        scope, own = unqualified(label)
        if not (names := self.within(scope)).classes:
            self._make_room(scope)
        name = qualified(scope, str(names.admit(own)))
        self.classes.add(name)
        return name

    def reconciled(
        self, labels: Sequence[Label], spec: Spec, classes: Collection[str]
    ) -> Sequence[Label]:
        by_scope, names = defaultdict[str, list[str]](list), dict[Label, Label]()
        known = self.classes if classes is self._followed else classes
        for label in dict.fromkeys(labels):
            if label and (spec.relabel or label not in known or label in spec.own_relabel):
                scope, own = unqualified(label)
                by_scope[scope].append(own)
        ordered = sorted(classes) if by_scope else []
        for scope, before in by_scope.items():
            theirs = spec.within(scope), names_within(scope, ordered)
            after = self.within(scope).reconciled(before, *theirs)
            for old, new in zip(before, after, strict=True):
                if new != old:
                    names[qualified(scope, old)] = new and qualified(scope, new)
        return list(map(names.get, labels, labels)) if names else labels

    def news(self) -> list[str]:
        """A scope's names are its own business, so they stay out of the log."""
        return []

    def within(self, scope: str) -> ClassNames:
        if scope not in self._by_scope:
            theirs = self._spec.within(scope), names_within(scope, self._ordered)
            self._by_scope[scope] = names_for(*theirs, as_taught=self._as_taught)
        return self._by_scope[scope]

    def _begin(self, classes: Collection[str]) -> None:
        self.classes, self._ordered = set(classes), sorted(classes)
        self._by_scope: dict[str, ClassNames] = {}
        self._scopes: set[str] = set()  # kept only near the limit

    def _make_room(self, scope: str) -> None:
        if len(self.classes) < limits.SCOPES:
            return
        self._scopes = self._scopes or {scope_name(name) for name in self.classes}
        if len(self._scopes) >= limits.SCOPES:
            most = f"the model has {limits.SCOPES:,} scopes, which is the limit; use more shards"
            raise BadEvent(Reason.TOO_MANY_CLASSES, most)
        self._scopes.add(scope)


def names_for(spec: Spec, classes: Collection[str], *, as_taught: bool = False) -> ClassNames:
    kind = ScopedNames if spec.scope else TagNames if spec.multilabel else ClassNames
    return kind(spec, classes, as_taught=as_taught)


def _all_tags(classes: Collection[str]) -> set[str]:
    return set[str]().union(*map(tags_of, classes))


def doubts(spec: Spec, classes: Collection[str]) -> Iterator[str]:
    """Name the classes that look like slips, and the settings that seem to misspell one."""
    if not spec.classes:
        for first, second in islice(near_pairs(sorted(classes)), MOST_DOUBTS):
            yield f"The labels {first!r} and {second!r} are separate classes."
    if spec.multilabel and not (spec.label_separator or spec.classes):
        for name in islice((name for name in sorted(classes) if {*",;|"} & {*name}), 1):
            yield f"The tag {name!r} looks like several. If it is, set `label_separator`."
    named = {"fallback": [spec.fallback] if spec.fallback else [], **spec.by_class}
    for key, names in named.items():
        for name in islice((name for name in names if name not in classes), MOST_DOUBTS):
            if near := near_name(name, sorted({*classes} - {*names})):
                yield f"`{key}` names {name!r}, which is not a class; did you mean {near!r}?"
    listed = set(spec.classes or ())
    for name in sorted(classes):
        if name in (spec.relabel or ()) or (listed and name not in listed):
            yield f"The class {name!r} takes no more labels, but keeps the events that it has."


def _folded(label: str) -> str:
    return (folded_name(label) or label) if len(label) >= SHORTEST_FOLDED else label
