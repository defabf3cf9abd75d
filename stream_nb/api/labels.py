"""A model names its classes with text. The library gives back the values that it was taught."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_nb.counts.scopes import all_qualified, own_name, qualified
from stream_nb.errors import Conflict
from stream_nb.fields.tag_sets import spelled
from stream_nb.fields.values import as_label
from stream_nb.learning.writer import Writer
from stream_nb.spec import Spec
from stream_nb.store.protocol import Commit
from stream_nb.store.replica import Replica

_decode = msgspec.json.Decoder(dict[str, bool | int | float | str]).decode


class Labels(dict[Any, Any]):
    """The label that stands for each class. A class that is not listed stands for itself.

    Where several labels name one class, as 1 and 1.0 do, the first is given back; but a label
    that is spelled as the class itself replaces any other. Each scope has its own, so the classes
    are qualified.
    """

    def __init__(self) -> None:
        self._names: dict[tuple[type, object, str | None], str] = {}
        self._adopted = ""
        self._unsaved = False

    def of(self, name: str | None, scope: str | None) -> Any:
        return self.get(name and qualified(scope, name), name)

    def of_each(self, names: list[str | None], scopes: Sequence[str]) -> list[Any]:
        return list(map(self.get, all_qualified(scopes, names) if scopes else names, names))

    def name_of(self, label: object, scope: str | None) -> str:
        """Check a label that is being taught, and give its class."""
        try:
            return self._names[type(label), label, scope]  # The type tells True from 1.
        except (KeyError, TypeError):
            name = as_label(label)
        if isinstance(label, list | tuple):  # of one label
            return self.name_of(label[0], scope)
        is_name, key = type(label) is str and label == name, qualified(scope, name)
        if is_name or key not in self:
            self._unsaved |= key in self or not is_name
            self[key] = label
        self._names[type(label), label, scope] = name
        return name

    def spell(self, label: object, spec: Spec, scope: str | None) -> str:
        """Do the same for a class or, under `multilabel`, for each tag of a set."""
        if spec.multilabel:
            return spelled(map(self.name_of, spec.parts_of(label), repeat(scope)))
        return self.name_of(label, scope)

    def names_of(self, labels: list[object], spec: Spec, scopes: Sequence[str]) -> list[str]:
        """Do the same for many, looking at each distinct one once."""
        if spec.multilabel:
            return list(map(self.spell, labels, repeat(spec), scopes or repeat(None)))
        if scopes or set(map(type, labels)) not in ({str}, {int}):
            return list(map(self.name_of, labels, scopes or repeat(None)))
        names = {label: self.name_of(label, None) for label in dict.fromkeys(labels)}
        return list(map(names.__getitem__, labels))

    def save_in(self, writer: Writer) -> None:
        """Store them with the model. If that has been replaced, the next call does."""
        with suppress(Conflict):
            while self._unsaved:
                with writer.attempt() as replica:
                    commit = Commit(replica)
                    self._drop_erased(replica)
                    commit.meta.label_values = stored = self._stored(replica)
                    writer.send(commit)
                    self._unsaved = False
                    self._add(stored)

    def adopt(self, replica: Replica) -> None:
        """Take in what was saved, here or in another process."""
        if replica.meta.label_values != self._adopted:
            self._drop_erased(replica)
            self._add(replica.meta.label_values)

    def _add(self, stored: str) -> None:
        self._adopted = stored
        for name, label in _decode(stored or "{}").items():
            self.setdefault(name, label)

    def _drop_erased(self, replica: Replica) -> None:
        """What has left the store with its scope must not be stored again."""
        if replica.spec.scope and (stored := replica.meta.label_values) != self._adopted:
            for name in _decode(self._adopted or "{}").keys() - _decode(stored or "{}").keys():
                self.pop(name, None)
                self._names = {}

    def _stored(self, replica: Replica) -> str:
        """Give the labels that differ from their classes as JSON, with those stored before."""
        ours = {name: _plain(label) for name, label in self.copy().items()}
        plain = _decode(replica.meta.label_values or "{}") | ours
        own = own_name if replica.spec.scope else str
        return msgspec.json.encode({n: v for n, v in plain.items() if v != own(n)}).decode()


def _plain(label: object) -> object:
    return label.item() if isinstance(label, np.generic) else label
