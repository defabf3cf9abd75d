"""`undo` and `forget`."""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Annotated

import typer
from msgspec.structs import asdict

from stream_nb.api.catalog import Catalog
from stream_nb.cli import options as o
from stream_nb.cli.logs import start_logging
from stream_nb.cli.terminal import print_json, progress, say, warn
from stream_nb.errors import StreamNBError
from stream_nb.learning import forgetting
from stream_nb.learning.forgetting import Traces
from stream_nb.serde.codecs import decode
from stream_nb.store.protocol import now
from stream_nb.workers.undo.selection import Selection
from stream_nb.workers.undo.undo import Preview, Undo

CLASSES_SHOWN = 8
WHERE_HELP = "Only records with this value, as in `by=rule` or `@header.app=crm`. Repeat for more."
SINCE_HELP = "From this record time on: `2026-03-01T14:00Z`, or an age such as `90m`."
EVENT_HELP = 'The event as it was learned. Without `identity = "id"`, its counts may need it.'
OUT_OF_REACH = [
    "topics, with their dead letters and predictions, from which relearning would bring it back",
    "exports",
    "the snapshots and append-only files of Redis, until they are next rewritten",
]

DryRun = Annotated[bool, o.option("dry-run", "Say what would be done, and change nothing.")]


def undo(
    topic: Annotated[str, o.option("topic", "The topic of labels.")],
    where: Annotated[list[str] | None, o.option("where", WHERE_HELP, metavar="PATH=VALUE")] = None,
    since: Annotated[str | None, o.option("since", SINCE_HELP, metavar="TIME")] = None,
    until: Annotated[str | None, o.option("until", "Before this time.", metavar="TIME")] = None,
    dry_run: DryRun = False,
    yes: o.Yes = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    *,
    kafka: o.KafkaOptions,
    decoder: o.Decoding,
) -> None:
    """Take back the labels of one source or span of time, and restore what they had replaced.

    It adds records to the topic, so it repairs every model that learns from there, now or later.
    Running it again sends nothing twice. Give it the learners' source options.
    """
    start_logging()
    gc.set_threshold(50_000)  # Records are many and short-lived, and make no cycles.
    selection, tell = Selection(where or (), since, until, now()), warn if json else say
    with o.reading(store, model) as opened, kafka.connect() as brokers:
        with progress("Reading", None):
            undoing = Undo(brokers, topic, opened, decoder, selection)
        preview, sent = undoing.preview(), 0
        for line in _effects(preview):
            tell(line)
        for line in preview.warnings:
            warn(line)
        if preview.records and not dry_run:
            if not yes:
                typer.confirm("Go on?", abort=True, err=True)
            with progress("Sending", None):
                sent = undoing.send()
            tell(f"Sent {sent:,} records. Each learner applies them when it gets there.")
    if json:
        print_json(asdict(preview) | {"dry_run": dry_run, "sent": sent})


def forget(
    id: Annotated[str, o.option("id", "The event's id.")],
    event: Annotated[str | None, o.option("event", EVENT_HELP, metavar="JSON")] = None,
    dry_run: DryRun = False,
    yes: o.Yes = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Erase one event from a model, and from every other that learns from the same topics.

    It goes from the counts, the ledger, the sample, live quality, remembered events, waiting labels
    and the change stream. Workers can keep running. On a terminal, it asks first.
    """
    data, tell = decode(event.encode()) if event else None, warn if json else say
    with ExitStack() as held:
        with progress("Searching", None):
            names, unreadable = Catalog(store).sharing_events(model)
            stores = [held.enter_context(o.writing(store, name)) for name in names]
            traces = [forgetting.traces(opened, id, data) for opened in stores]
        for found in traces:
            tell(f"{found.model} holds {', '.join(_holdings(found)) or 'nothing under that id'}.")
        if not dry_run:
            if not yes and sys.stdin.isatty():
                typer.confirm("Erase it?", abort=True, err=True)
            with progress("Erasing", None):
                for opened in stores:
                    forgetting.erase(opened, id, data)
            tell("Erased that, and the change stream.")
    beyond = [f"the model {m.model}, which cannot be read ({m.problem})" for m in unreadable]
    beyond += OUT_OF_REACH
    tell(f"Out of reach: {'; '.join(beyond)}.")
    if json:
        print_json({"id": id, "dry_run": dry_run, "models": traces, "out_of_reach": beyond})
    if left := [found.model for found in traces if found.unknown_content]:
        why = "--event does not match" if event else "it does not store"
        raise StreamNBError(
            f"{left[0]} learned {id!r} with content that {why}, so those counts stay. "
            "Pass the event as it was learned with --event."
        )


def _effects(preview: Preview) -> Iterator[str]:
    if preview.labels:
        named = [f"{n:,} {label}" for label, n in islice(preview.classes.items(), CLASSES_SHOWN)]
        named += ["others"] * (len(preview.classes) > CLASSES_SHOWN)
        named += [f"{preview.retractions:,} retracting"] * bool(preview.retractions)
        yield f"Labels to undo in {preview.topic}: {preview.labels:,} ({', '.join(named)})"
        yield f"Events that leave the model: {preview.removed:,}"
        yield f"Events that go by their other labels: {preview.restored:,}"
        yield f"Records to add to the topic: {preview.records:,}"
    elif preview.records:
        yield f"Records to add to the topic, to finish an earlier undo: {preview.records:,}"
    else:
        yield f"Nothing to undo in {preview.topic}."
    if preview.already_undone:
        yield f"Labels that were undone before: {preview.already_undone:,}"


def _holdings(found: Traces) -> Iterator[str]:
    if found.counts:
        yield f"its counts in {' and '.join(dict.fromkeys(found.counts))}"
    places = {
        "counts that only --event can find": found.unknown_content,
        "a ledger entry": found.ledger,
        "a copy in the sample": found.sample,
        "an outcome for live quality": found.outcomes,
        "the event as it was scored": found.remembered,
        "a waiting label": found.waiting,
    }
    yield from (what + f" (×{n:,})" * (n > 1) for what, n in places.items() if n)
