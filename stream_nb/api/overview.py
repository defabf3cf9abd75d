"""A summary of a stored model, for `inspect` and the console."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from stream_nb.counts.scopes import qualified, scope_name
from stream_nb.counts.table import escaped
from stream_nb.kernels.matrix import COUNTS
from stream_nb.learning import quality
from stream_nb.learning.ledger import usage as ledger_usage
from stream_nb.model.features import scope_number
from stream_nb.model.quality import Quality
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec
from stream_nb.store.protocol import Store, now
from stream_nb.store.replica import Replica
from stream_nb.store.schema import OFFSETS, WAITING, is_partition, topic_of

LARGEST = 10  # scopes that are named


class Extent(Struct):
    """What a table of limited size really holds, whatever the spec's duration."""

    events: int
    seconds: float  # since the oldest entry

    @classmethod
    def since(cls, events: int, oldest: int | None) -> Self:
        return cls(events, max(now() - oldest, 0) / 1000 if oldest else 0.0)


class Scopes(Struct):
    count: int
    classes: int  # of all of them; under `multilabel`, their sets of tags
    largest: dict[str, int]  # a few, with their events

    @classmethod
    def of(cls, tables: Tables) -> Self:
        firsts, sizes = tables.spans[tables.widths > 0].T
        before = np.cumsum(np.append(0, tables.matrix.totals["sum"][-1, COUNTS, tables.order]))
        events = before[firsts + sizes] - before[firsts]
        order = np.lexsort((firsts, -events))[:LARGEST]
        largest = {scope_name(tables.labels[firsts[n]]): int(events[n]) for n in order}
        return cls(len(firsts), len(tables.labels), largest)


class Overview(Struct):
    """Of a whole model that has scopes, it names no class, and has `scopes` instead.

    Of one `scope`, it has None for the sizes that are known only for all of them together.
    """

    model: str
    version: int
    spec: dict[str, Any]
    events: int
    classes: dict[str, int]  # largest first
    coverage: dict[str, float]  # by field: the share of learned events that had it
    features: int
    counts: int
    budget: int
    pruned: int | None
    calibrated: bool
    corrections: Extent | None
    remembered: Extent | None
    waiting_labels: int | None
    offsets: dict[str, int]  # of Kafka partitions
    quality: Quality | None
    quality_is_live: bool  # If not, it is of the sample's events, each with its counts left out.
    lag: dict[str, int] | None = None  # by topic; None if Kafka was not asked, or did not answer
    scope: str | UnsetType = UNSET
    scopes: Scopes | UnsetType = UNSET

    @classmethod
    def of(
        cls, store: Store, replica: Replica, spec: Spec | None = None, scope: str | None = None
    ) -> Self:
        """Summarise a model, read under its stored spec or under one that counts the same."""
        stored = sorted(store.read_all(OFFSETS).items())
        offsets = {name: at for name, at in stored if is_partition(name)}
        ledger, remembered = ledger_usage(store, replica, now()), store.remembered.usage()
        waiting, (figures, is_live) = store.size(WAITING), quality.current(store, scope)
        with replica.lock:
            tables, spec = replica.tables, spec or replica.spec
            events = tables.events
            overview = cls(
                model=replica.name,
                version=replica.version,
                spec=spec.settings(),
                events=events,
                classes={} if spec.scope else _largest_first(spec.by_name(tables.classes)),
                coverage={name: n / max(events, 1) for name, n in tables.coverage().items()},
                features=tables.features,
                counts=tables.size,
                budget=replica.spec.budget,
                pruned=replica.meta.pruned,
                calibrated=replica.predictor(spec).calibration is not None,
                corrections=Extent.since(ledger.events, ledger.oldest),
                remembered=Extent.since(remembered.entries, remembered.oldest),
                waiting_labels=waiting,
                offsets=offsets,
                quality=figures,
                quality_is_live=is_live,
            )
            if scope:
                overview._narrow(tables, spec, scope)
            elif spec.scope:
                overview.scopes = Scopes.of(tables)
        return overview

    def _narrow(self, tables: Tables, spec: Spec, scope: str) -> None:
        number, own = scope_number(tables, scope), spec.within(scope)
        span = tables.span_of(scope)
        totals = tables.matrix.totals[:, :, tables.order[span]]
        *by_field, by_class = totals["sum"][tables.layout.streamed :, COUNTS].tolist()
        classes = dict(zip(tables.own_names[span], by_class, strict=True))
        self.scope, self.spec = scope, own.settings() | {"scope": spec.scope}
        self.events, self.classes = sum(by_class), _largest_first(own.by_name(classes))
        shares = (sum(having) / max(self.events, 1) for having in by_field)
        self.coverage = dict(zip(spec.fields, shares, strict=True))
        self.features = int(tables.matrix.sizes[number, tables.prunable].sum())
        self.counts = int(totals["cells"][tables.prunable].sum())
        self.pruned = self.corrections = self.remembered = self.waiting_labels = None

    @property
    def topics(self) -> list[str]:
        return sorted({topic_of(name) for name in self.offsets})

    def measure_lag(self, ends: Mapping[str, int]) -> None:
        self.lag = dict.fromkeys(self.topics, 0)
        for name, end in ends.items():
            if (topic := topic_of(name)) in self.lag:
                self.lag[topic] += max(end - self.offsets.get(name, 0), 0)


def _largest_first(events: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(events.items(), key=lambda item: (-item[1], item[0])))


_ONE_SERVER = re.compile(r"(rediss?://)(?:[^?]*@)?([\w.:\[\]-]+(?:/\d+)?)/?(?:\?.*)?")
_DEFAULT_SERVER = re.compile(r"redis://(localhost|127\.0\.0\.1)(:6379)?(/0)?")


def redis_command(
    model: str, field: str, label: str, feature: str, url: str = "", scope: str | None = None
) -> str:
    """Give the shell command that reads one count. It names the server, but no credentials."""
    key = f"snb:{{{model}}}:counts:{escaped(field)}:{qualified(scope, label)}"
    server = "".join(match.groups()) if (match := _ONE_SERVER.fullmatch(url)) else ""
    options = ["-u", server] if server and not _DEFAULT_SERVER.fullmatch(server) else []
    return " ".join(map(_quoted, ["redis-cli", *options, "HGET", key, feature]))


def _quoted(argument: str) -> str:
    """A pasted control character acts as a key, even within quotes, so its bytes are spelled."""
    if argument.isprintable():
        return shlex.quote(argument)
    spelled = re.sub(rb"[^\w {}:.-]", lambda byte: rb"\x%02x" % ord(byte[0]), argument.encode())
    return f"$'{spelled.decode()}'"
