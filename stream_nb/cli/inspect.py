"""`inspect`."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import UNSET
from rich.console import Group, RenderableType
from rich.live import Live

from stream_nb.api.model import Model
from stream_nb.api.overview import Extent, Overview, redis_command
from stream_nb.cli import options as o
from stream_nb.cli.terminal import (
    PlainTable,
    abstentions,
    holding,
    interval,
    out,
    print_json,
    printable,
    quality_tables,
    say,
    start_logging,
    warn,
)
from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.model.classes import doubts
from stream_nb.model.features import TopFeature
from stream_nb.model.quality import Quality
from stream_nb.spec import Spec
from stream_nb.spelling import counted
from stream_nb.store.totals import TOP_FEATURES
from stream_nb.transport.kafka import Kafka

WATCH_SECONDS = 1.0
WATCHED_CLASSES = 10


def inspect(
    token: Annotated[str | None, o.option("token", "Show one token's counts instead.")] = None,
    watch: Annotated[bool, o.option("watch", "Follow the model until Ctrl-C.")] = False,
    json: o.Json = False,
    scope: o.Scope = None,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    *,
    kafka: o.KafkaOptions,
) -> None:
    """Show a model's classes, sizes, strongest features, lag and recent quality."""
    start_logging()
    with Model.open(store, model) as opened, ExitStack() as held:
        o.check_scope(opened.store, scope)
        if token is not None:
            _show_token(opened, token, scope, json, url=store if "://" in store else None)
            return
        overview, brokers = opened.overview(scope), None
        if overview.topics:
            try:
                brokers = held.enter_context(kafka.connect())
                overview.measure_lag(brokers.ends(overview.topics))
            except StreamNBError as error:
                warn(f"The lag is unknown: {error}")
        while watch:
            with Model.open(store, model) as watched:
                _watch(watched, brokers, json, scope)
        for doubt in doubts(Spec.stored(overview.spec), overview.classes):
            warn(doubt)
        tokens = opened.top_features(TOP_FEATURES, scope)
        if json:
            print_json(msgspec.to_builtins(overview) | {"telling": tokens})
        else:
            out.print(Group(_facts(overview), *_classes(overview, tokens), *_quality(overview)))


def _watch(model: Model, brokers: Kafka | None, json: bool, scope: str | None = None) -> None:
    """Go on until the name that was asked for leads to another model."""
    with ExitStack() as held:
        live = held.enter_context(Live(console=out)) if out.is_terminal and not json else None
        view = Group()
        while not _has_moved(model):
            overview, problem = _look(model, scope, brokers)
            if overview and not json:
                view = Group(_facts(overview), *_quality(overview, WATCHED_CLASSES), "")
            if live:
                live.update(Group(view, printable(problem)))
            elif problem:
                warn(problem)
            if overview and json:
                print_json(overview)
            elif overview and not live:
                out.print(view)
            sys.stdout.flush()
            time.sleep(WATCH_SECONDS)


def _has_moved(model: Model) -> bool:
    try:
        return model.store.route.target() != model.store.name
    except Unavailable:
        return False


def _look(model: Model, scope: str | None, brokers: Kafka | None) -> tuple[Overview | None, str]:
    """Give as much as can be seen now, and what hides the rest."""
    try:
        overview = model.overview(scope)
    except Unavailable as error:
        return None, f"Waiting for the store: {error}"
    try:
        if brokers:
            overview.measure_lag(brokers.ends(overview.topics))
    except StreamNBError as error:
        return overview, f"The lag is unknown: {error}"
    return overview, ""


def _facts(overview: Overview) -> PlainTable:
    spec, facts = overview.spec, PlainTable("", "")
    facts.show_header = False
    facts.add("model", f"{overview.model}, version {overview.version}, {spec['variant']}")
    fields = (
        f"{name} ({f['type']}, {_coverage(overview, name)})" for name, f in spec["fields"].items()
    )
    facts.add("fields", ", ".join(fields))
    window = f", over a window of {spec['window']}" if "window" in spec else ""
    learned = holding(overview.events, overview.classes, "multilabel" in spec)
    budget = f" of {overview.budget:,}"
    if overview.scope is not UNSET:
        facts.add("scope", overview.scope)
        budget = ""
    elif overview.scopes is not UNSET:
        facts.add("scopes", f"{overview.scopes.count:,}, by {spec['scope']}")
        kind = "sets of tags" if "multilabel" in spec else "classes"
        learned = f"{counted(overview.events)} in {overview.scopes.classes:,} {kind}"
    facts.add("learned", learned + window)
    size = f"{overview.features:,} features, {overview.counts:,}{budget} counts"
    facts.add("size", f"{size}; {overview.pruned:,} pruned" if overview.pruned else size)
    facts.add("confidence", "calibrated" if overview.calibrated else "not calibrated yet")
    if overview.corrections:
        facts.add("corrections", _extent(overview.corrections, spec["corrections"]))
    if overview.remembered and "remember" in spec:
        waiting = f"; {counted(overview.waiting_labels or 0, 'label')} waiting"
        facts.add("remembered", _extent(overview.remembered, spec["remember"]) + waiting)
    for topic, lag in (overview.lag or {}).items():
        facts.add("lag", f"{counted(lag, 'record')} in {topic}")
    if quality := overview.quality:
        _add_accuracy(facts, quality, is_live=overview.quality_is_live)
    return facts


def _add_accuracy(facts: PlainTable, quality: Quality, *, is_live: bool) -> None:
    name = "recent accuracy" if is_live else "accuracy"
    basis = "sampled labels" if is_live else "learned events, each left out in turn"
    if not quality.is_enough:
        facts.add(name, f"not known yet, from only {quality.events:,} {basis}")
        return
    if quality.micro_f1 is not None:
        both = f"{quality.micro_f1:.1%} micro and {quality.macro_f1:.1%} macro"
        facts.add(name.replace("accuracy", "F1"), f"{both}, on {quality.events:,} {basis}")
        facts.add("all tags right", f"{quality.accuracy:.1%} ({interval(quality)})")
        facts.add("calibration error", f"{quality.ece:.1%}, over the tags given")
        return
    facts.add(name, f"{quality.accuracy:.1%} of {quality.events:,} {basis}")
    facts.add("95% interval", interval(quality))
    if quality.abstained:
        facts.add("abstained", abstentions(quality))
    if answered := quality.events - quality.abstained:
        facts.add("calibration error", f"{quality.ece:.1%}, over {answered:,} predictions")


def _coverage(overview: Overview, field: str) -> str:
    share = overview.coverage[field]
    return f"in {100 * share:.3g}% of events" if share else "never seen"


def _extent(held: Extent, allowed: str | bool) -> str:
    if not allowed:
        return "off"
    units = {"d": 86_400, "h": 3600, "m": 60}
    age = next((f"{held.seconds / n:.1f}{u}" for u, n in units.items() if held.seconds >= n), None)
    age = age or f"{held.seconds:.0f}s"
    return f"{counted(held.events)}, reaching back {age}, each kept for at least {allowed}"


def _classes(overview: Overview, tokens: dict[str, list[TopFeature]]) -> Iterator[RenderableType]:
    table = PlainTable(
        "tag" if "multilabel" in overview.spec else "class", ">events", "strongest features"
    )
    several = len(overview.spec["fields"]) > 1
    for label, events in overview.classes.items():
        features = (
            f"{t.field}: {t.feature}" if several else t.feature for t in tokens.get(label, ())
        )
        table.add(label, events, ", ".join(features))
    if overview.classes:
        yield from ("", table)
    if overview.scopes and overview.scopes.largest:
        table = PlainTable("scope", ">events", title="The largest scopes; --scope NAME shows one")
        for scope, events in overview.scopes.largest.items():
            table.add(scope, events)
        yield from ("", table)


def _quality(overview: Overview, most: int | None = None) -> Iterator[RenderableType]:
    if (quality := overview.quality) and quality.is_enough and not overview.scopes:
        live = "recent labels, before they were learned"
        basis = live if overview.quality_is_live else "learned events, each left out in turn"
        yield from ("", f"On {quality.events:,} {basis}:")
        yield from islice(quality_tables(quality, most), 1, None)


def _show_token(
    model: Model, token: str, scope: str | None, json: bool, *, url: str | None
) -> None:
    spec = model.store.meta().spec
    if spec.scope and not scope:
        raise StreamNBError("each scope has counts of its own, so --token needs --scope NAME")
    found = model.look_up(token, scope)
    if json:
        print_json({"token": token, "fields": found})
        return
    kind = "tags" if spec.multilabel else "class"
    for field in filter(lambda field: field.counts, found):
        table = PlainTable(kind, ">count", title=f"{field.feature!r} in {field.field}")
        for label, count in field.counts.items():
            table.add(label, count)
        out.print(table)
        if url:
            label = next(iter(field.counts))
            say(redis_command(model.store.name, field.field, label, field.feature, url, scope))
    if not any(field.counts for field in found):
        say(f"The {'scope' if scope else 'model'} does not know {token!r}.")
