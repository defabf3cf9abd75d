"""`suspects`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import (
    PlainTable,
    chance,
    out,
    print_json_lines,
    progress,
    say,
    start_logging,
    warn,
)
from stream_nb.errors import StreamNBError
from stream_nb.model.events import EventReader
from stream_nb.repair.leave_one_out import checked_row
from stream_nb.repair.suspects import Search

SHOWN_CHARACTERS = 80  # of an event
ReviewTopic = Annotated[str | None, o.option("review-topic", "Send them to the console's queue.")]


def suspects(
    file: Annotated[Path | None, o.option("file", "A file that the model has learned.")] = None,
    topic: Annotated[str | None, o.option("topic", "A topic that it has learned.")] = None,
    limit: Annotated[int, o.option("limit", "The most suspects to list.", min=1)] = 100,
    last: Annotated[int, o.option("last", "How many recent records to take.", min=1)] = 100_000,
    review_topic: ReviewTopic = None,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    scope: o.Scope = None,
    store: o.Store = o.STORE,
    *,
    kafka: o.KafkaOptions,
    layout: o.FileLayout,
    decoder: o.Decoding,
) -> None:
    """List the learned labels that are likeliest to be wrong, likeliest first.

    Each event is scored with its own counts left out. The model is not changed.
    """
    if (file is None) == (topic is None):
        raise typer.BadParameter("give either --file or --topic")
    if review_topic and review_topic == topic:
        raise typer.BadParameter("it cannot be the topic of labels", param_hint="--review-topic")
    start_logging()
    rows = InputFile(file, o.FileReading(layout, decoder)) if file else None
    with o.reading(store, model) as opened:
        o.check_scope(opened, scope)
        search = Search(opened, limit, scope)
        if rows:
            checked = partial(checked_row, EventReader(search.spec.unsharded()))
            search.in_rows(rows.read(search.spec, checked, doing="Testing"))
        elif topic:
            with kafka.connect() as brokers, progress("Testing", None):
                search.in_topic(brokers, topic, decoder, last)
    if scope and not search.read:
        raise StreamNBError(f"{file or topic} has no labels in the scope {scope!r}")
    if not search.tested:
        raise StreamNBError(
            f"{model} has learned none of the {search.read:,} labels in {file or topic}. Learn "
            "them first or, if they were, give the same --envelope and --map."
        )
    if json:
        print_json_lines(found.suspect for found in search.found)
    else:
        _show(search)
    if review_topic and search.found:
        with kafka.connect() as brokers:
            sent = search.send_for_review(brokers, review_topic)
        warn(f"Sent {sent:,} to {review_topic}.")
        if unsent := len(search.found) - sent:
            warn(f"Left out {unsent:,}: a correction needs an id, the fields, and `corrections`.")


def _show(search: Search) -> None:
    scoped = ["scope"] if search.spec.scope else []
    table = PlainTable(*scoped, "id", "label", "guess", ">confidence", "event")
    for _, suspect, labelled in search.found:
        values = (str(value) for value in labelled.event.content if value is not None)
        event = " ".join(" · ".join(values).split())[:SHOWN_CHARACTERS]
        label, guess = (", ".join(search.spec.parts_of(s)) for s in (suspect.label, suspect.guess))
        scope = [suspect.scope] if suspect.scope else []
        table.add(*scope, suspect.id or "", label, guess, chance(suspect.confidence), event)
    if search.found:
        out.print(table, "", sep="\n")
    others = search.read - search.tested
    left_out = f" {others:,} more are not in the counts, or are alone in a class." if others else ""
    say(f"Listed {len(search.found):,} suspects among {search.tested:,} labels.{left_out}")
