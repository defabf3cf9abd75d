"""The models in a store, and the aliases by which one takes over from another."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType

from stream_nb.counts.scopes import scope_name
from stream_nb.errors import NoModel, StreamNBError
from stream_nb.store import open_directory, open_store
from stream_nb.store.protocol import Alias, Store
from stream_nb.store.schema import OFFSETS, is_partition, topic_of


class ModelSummary(Struct):
    """What can be said of a model without loading its counts."""

    model: str
    epoch: str = ""
    version: int = 0
    variant: str = ""
    fields: list[str] = []
    events: int = 0
    classes: int = 0
    scopes: int | UnsetType = UNSET
    topics: list[str] = []
    problem: str | None = None  # why it cannot be read

    @staticmethod
    def of(store: Store) -> "ModelSummary":
        meta, classes = store.meta(), store.classes()
        spec = meta.spec
        partitions = filter(is_partition, store.read_all(OFFSETS))
        return ModelSummary(
            model=store.name,
            epoch=meta.epoch,
            version=meta.version,
            variant=spec.variant,
            fields=list(spec.fields),
            events=sum(classes.values()),
            classes=len(spec.by_name(classes)),
            scopes=len({scope_name(name) for name in classes}) if spec.scope else UNSET,
            topics=sorted({topic_of(name) for name in partitions}),
        )


class Moved(NamedTuple):
    alias: str
    model: str | None  # None: the name leads nowhere now
    previous: str | None
    warnings: list[str]


class Catalog:
    """All that is at one Redis URL, or in one file."""

    def __init__(self, location: str) -> None:
        self._location, self._directory = location, open_directory(location)

    def models(self) -> list[ModelSummary]:
        found = []
        for name in self._directory.models():
            try:
                with closing(self._open(name)) as store:
                    found.append(ModelSummary.of(store))
            except NoModel:
                pass
            except StreamNBError as error:
                found.append(ModelSummary(name, problem=str(error)))
        return found

    def aliases(self) -> list[Alias]:
        return self._directory.aliases()

    def point(self, name: str, model: str) -> Moved:
        """Make a name lead to a model, or to the one that another alias leads to now.

        An alias never names an alias, so moving one never moves another.
        """
        with closing(self._open(model)) as store:
            if (summary := ModelSummary.of(store)).classes < 2:
                raise StreamNBError(f"{store.name} does not know two classes yet, so cannot serve")
            before = self._leads_to(name)
            self._check_same_shard(store, before)
            warnings = list(self._warnings(store, summary, before))
        self._directory.set_alias(name, store.name, before)
        return Moved(name, store.name, before, warnings)

    def remove(self, name: str) -> Moved:
        with closing(self._open(name, own=False)) as store:
            if not store.route.alias:
                raise StreamNBError(f"there is no alias {name!r} in {store.address}")
        self._directory.set_alias(name, None)
        return Moved(name, self._leads_to(name), store.name, [])

    def sharing_events(self, name: str) -> tuple[list[str], list[ModelSummary]]:
        """Name the models that a name stands for, and any other that learns from their topics.

        Also give those that cannot be read, and so may learn from them too.
        """
        with closing(self._open(name)) as own, closing(self._open(name, own=False)) as served:
            names = list(dict.fromkeys([own.name, served.name]))
            topics = {*ModelSummary.of(own).topics, *ModelSummary.of(served).topics}
        others = [m for m in self.models() if m.model not in names] if topics else []
        names += [m.model for m in others if topics.intersection(m.topics)]
        return names, [m for m in others if m.problem]

    def check_unused(self, model: str) -> None:
        """Refuse to go on with dropping a model that an alias names."""
        if names := [alias.alias for alias in self.aliases() if alias.model == model]:
            raise StreamNBError(
                f"the alias {names[0]} leads to {model}, so scorers may be using it. First point "
                f"the alias at another model, or run `stream-nb alias {names[0]} --remove`."
            )

    def _leads_to(self, name: str) -> str | None:
        with closing(self._open(name, own=False)) as store:
            return store.name if store.route.alias or store.tables() else None

    def _check_same_shard(self, store: Store, before: str | None) -> None:
        """Scorers would go on to skip the events of some scopes, or to score them twice."""
        was = now = store.meta().spec.shard
        with suppress(StreamNBError), closing(self._open(before or store.name)) as old:
            was = old.meta().spec.shard
        if was != now:
            raise StreamNBError(
                f"{store.name} cannot replace {before}: its `shard` is {now or 'absent'}, and not "
                f"{was or 'absent'}. Give each new shard scorers of its own."
            )

    def _warnings(self, store: Store, summary: ModelSummary, before: str | None) -> Iterator[str]:
        if summary.topics and not store.meta().is_caught_up:
            yield f"{store.name} has not caught up with its topic yet."
        if before and before != store.name:
            with suppress(StreamNBError), closing(self._open(before)) as old:
                if old.remembered.usage().entries and not store.remembered.usage().entries:
                    yield (
                        f"{store.name} remembers none of the events that {before} has scored, so "
                        "it cannot learn from their labels if those carry only an id."
                    )

    def _open(self, name: str, *, own: bool = True) -> Store:
        return open_store(self._location, name, writable=False, own=own)
