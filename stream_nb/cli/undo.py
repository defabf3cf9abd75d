"""`undo`."""

import gc
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import typer
from msgspec.structs import asdict

from stream_nb.cli import options as o
from stream_nb.cli.terminal import (
    SHOWN,
    print_json,
    progress,
    say,
    some_of,
    start_logging,
    warn,
)
from stream_nb.errors import StreamNBError
from stream_nb.repair.labels_topic import Selection
from stream_nb.repair.undo import Preview, Undo
from stream_nb.spelling import counted
from stream_nb.store.protocol import now

WHERE_HELP = "Only records with this value, as in `by=rule` or `@header.app=crm`. Repeat for more."
SINCE_HELP = "From this record time on: `2026-03-01T14:00Z`, or an age such as `90m`."
REMOVE_HELP = "Go on though events whose earlier label is not in the topic will be removed."


def undo(
    topic: Annotated[str, o.option("topic", "The topic of labels.")],
    where: Annotated[list[str] | None, o.option("where", WHERE_HELP, metavar="PATH=VALUE")] = None,
    since: Annotated[str | None, o.option("since", SINCE_HELP, metavar="TIME")] = None,
    until: Annotated[str | None, o.option("until", "Before this time.", metavar="TIME")] = None,
    remove: Annotated[bool, o.option("remove", REMOVE_HELP)] = False,
    dry_run: o.DryRun = False,
    yes: o.Yes = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    scope: o.Scope = None,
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
        o.check_scope(opened, scope)
        with progress("Reading", None):
            undoing = Undo(brokers, topic, opened, decoder, selection, scope)
        preview, sent = undoing.preview(), 0
        for line in _effects(preview):
            tell(line)
        for line in preview.warnings:
            warn(line)
        if preview.unrestorable and not (remove or dry_run):
            raise StreamNBError(
                "nothing was sent. To bring those events' labels back, first feed their rows to "
                f"{topic}; or pass --remove to remove them. --dry-run --json lists them all."
            )
        if preview.records and not dry_run:
            if not yes:
                typer.confirm("Go on?", abort=True, err=True)
            with progress("Sending", None):
                sent = undoing.send()
            tell(f"Sent {counted(sent, 'record')}. Each learner applies them when it gets there.")
    if json:
        print_json(asdict(preview) | {"dry_run": dry_run, "sent": sent})


def _effects(preview: Preview) -> Iterator[str]:
    if preview.labels:
        named = [f"{n:,} {label}" for label, n in islice(preview.classes.items(), SHOWN)]
        if len(preview.classes) > SHOWN:
            named.append("others")
        if preview.retractions:
            named.append(f"{preview.retractions:,} retracting")
        yield f"Labels to undo in {preview.topic}: {preview.labels:,} ({', '.join(named)})"
        yield f"Events that leave the model: {preview.removed:,}"
        if ids := preview.unrestorable:
            yield (
                f"Of those, {len(ids):,} had a label from a file, another topic or an expired "
                f"record, which cannot be restored: {some_of(ids)}"
            )
        yield f"Events that go by their other labels: {preview.restored:,}"
        yield f"Records to add to the topic: {preview.records:,}"
    elif preview.records:
        yield f"Records to add to the topic, to finish an earlier undo: {preview.records:,}"
    else:
        yield f"Nothing to undo in {preview.topic}."
    if preview.already_undone:
        yield f"Labels that were undone before: {preview.already_undone:,}"
