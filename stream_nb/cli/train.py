"""`train`."""

from contextlib import closing
from functools import partial

import typer

from stream_nb.api.overview import Scopes
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import (
    file_size,
    holding,
    merged_rows,
    print_json,
    progress,
    say,
    start_logging,
    warn,
)
from stream_nb.errors import StreamNBError
from stream_nb.learning import sample
from stream_nb.learning.plan import Tally
from stream_nb.learning.setup import abandoning_on_error
from stream_nb.learning.trainer import Trainer
from stream_nb.spelling import counted
from stream_nb.transport.files import FileSource
from stream_nb.workers.file_run import FileRun
from stream_nb.workers.learner import Learner
from stream_nb.workers.loop import run, stop_on_signals
from stream_nb.workers.monitor import Monitor, merged_kinds
from stream_nb.workers.positions import stored_positions


def train(
    file: o.File,
    overrule: o.Overrule = False,
    only_new: o.OnlyNew = False,
    again: o.Again = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    *,
    overrides: o.SpecOptions,
    reading: o.FileInput,
) -> None:
    """Learn a file straight into the store.

    Run it again after an interruption, or after the file has grown: it goes on where it stopped,
    and counts nothing twice. Its rows never undo a later correction. A pipe never resumes.
    """
    start_logging()
    if only_new and again:
        raise typer.BadParameter("choose it or --only-new, not both", param_hint="--again")
    rows = InputFile(file, reading)
    overrides = overrides.mirroring() if reading.decoder.mirrors else overrides
    monitor = Monitor("learner", model, logs_progress=False)
    with o.writing(store, model) as opened, abandoning_on_error(opened), stop_on_signals() as stop:
        trainer = Trainer(opened, overrides, remembers=True)
        trainer.judges = not sample.is_kept(trainer.replica.spec)  # That gives better figures.
        with progress("Learning", file_size(file)) as advance:
            source = FileSource(
                file,
                partial(rows.rows, trainer.reader.spec, advance),
                stored=partial(stored_positions, opened),
                on_bad_row=rows.report,
                again=again,
            )
            with closing(source):
                file_run = FileRun(
                    trainer, source, rows.name, overrule=overrule, only_new=only_new, again=again
                )
                file_run.preview()
                learner = Learner(trainer, source, rows, monitor, file=file_run)
                for labels in file_run.overruling():
                    learner.learn(labels)
                run(learner, monitor, stop, exit_when_idle=True)
        rows.summarise()
        if learner.intake.doubt:
            raise StreamNBError(learner.intake.doubt)
        spec, tables = opened.replica().spec, opened.replica().tables
        classes = {} if spec.scope else spec.by_name(tables.classes)
        scopes = Scopes.of(tables) if spec.scope else None

    tally = trainer.tally
    read = monitor.events - monitor.refused - tally.left_out
    skipped, shared = source.skipped + tally.left_out, file_run.overlap.shared - tally.left_out
    if source.diverged and file_run.overlap.rows and not (file_run.overlap.shared or again):
        warn("A file that starts like this was learned before; shared rows with no id count again.")
    if json:
        print_json(
            {"model": opened.name, "events": read, "bad": rows.bad, "skipped": skipped}
            | {"merged": tally.merged, "repeated": tally.repeated, "corrected": tally.corrected}
            | {"overruled": tally.overruled, "counted_again": shared, "classes": classes}
            | ({"other_shards": monitor.foreign} if spec.shard else {})
            | ({"scopes": scopes} if scopes else {})
        )
    else:
        left_out = {"bad rows": rows.bad, "rows learned before": skipped}
        left_out["rows of other shards"] = monitor.foreign
        notes = [f"{count:,} {what}" for what, count in left_out.items() if count]
        say(f"Read {counted(read)}" + (f"; left out {' and '.join(notes)}." if notes else "."))
        _say_what_was_known(tally, shared, bool(source.skipped and not overrule), source.is_named)
        held = holding(tables.events, classes, spec.multilabel)
        if scopes:
            held = f"{counted(tables.events)} in {counted(scopes.count, 'scope')}"
        say(f"{opened.name} holds {held}.")
    if stop.is_set():
        warn(_after_interruption(source, read))
        raise typer.Exit(130)
    if rows.bad and not (read or skipped or monitor.foreign):
        raise StreamNBError(f"no row of {file} could be learned")


def _say_what_was_known(tally: Tally, shared: int, passed_rows: bool, is_named: bool) -> None:
    if tally.merged:
        say(f"{merged_rows(tally.merged)} ({merged_kinds(tally)})")
    if tally.overruled:
        hint = "; --overrule lets a file undo corrections" if is_named else ""
        say(f"{tally.overruled:,} later corrections or higher-ranking labels stay{hint}.")
    elif passed_rows:
        say("Any later corrections of those rows stay; --overrule undoes them.")
    if shared:
        say(f"{shared:,} rows with no id equal rows that were learned before, and count again.")


def _after_interruption(source: FileSource, learned: int) -> str:
    if source.is_named:
        return "Stopped early. The same command goes on from here."
    return (
        f"Stopped early, with {learned:,} rows learned. A pipe never resumes: "
        "send it all again with --only-new."
    )
