"""`train`."""

from contextlib import closing
from functools import partial
from pathlib import Path

import typer

from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile, Reading
from stream_nb.cli.reports import warn_of_lookalikes
from stream_nb.cli.terminal import print_json, progress, say, size_of, start_logging, warn
from stream_nb.errors import StreamNBError
from stream_nb.learning.trainer import Trainer
from stream_nb.transport.files import FileSource
from stream_nb.workers.learner.learner import Learner
from stream_nb.workers.learner.positions import stored_positions
from stream_nb.workers.loop import run, stop_on_signals
from stream_nb.workers.monitor import Monitor


def train(
    file: o.File,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    spec: o.Spec = None,
    label: o.Label = None,
    text: o.Text = None,
    variant: o.Variant = None,
    alpha: o.Alpha = None,
    *,
    reading: Reading,
) -> None:
    """Learn a file straight into the store.

    Run it again after an interruption, or after the file has grown: it goes on where it stopped,
    and counts nothing twice. A pipe never resumes.
    """
    start_logging()
    overrides, rows = o.overrides(spec, label, text, variant, alpha), InputFile(file, reading)
    if str(file) != "-" and not file.exists():  # before a model is created for it
        raise StreamNBError(f"there is no file {file}")
    monitor = Monitor("learner", model, logs_progress=False)
    with o.writing(store, model) as opened, stop_on_signals() as stop:
        trainer = Trainer(opened, overrides)
        with progress("Learning", size_of(file)) as advance:
            source = FileSource(
                file,
                partial(rows.rows, trainer.reader.spec, advance),
                stored=partial(stored_positions, opened),
                on_bad_row=rows.report,
            )
            with closing(source):
                learner = Learner(trainer, source, rows, monitor)
                run(learner, monitor, stop, exit_when_idle=True)
        if learner.intake.mismatch:
            raise StreamNBError(learner.intake.mismatch)
        classes = opened.replica().tables.classes
    read = monitor.events - monitor.refused
    warn_of_lookalikes(classes)
    if source.diverged:
        warn("A file that starts like this was learned before; shared rows with no id count again.")
    if json:
        print_json(
            {"model": opened.name, "events": read, "bad": rows.bad, "skipped": source.skipped}
            | {"classes": classes}
        )
    else:
        notes = [f"{rows.bad:,} bad rows"] * bool(rows.bad)
        notes += [f"{source.skipped:,} rows learned before"] * bool(source.skipped)
        say(f"Read {read:,} events" + (f"; left out {' and '.join(notes)}." if notes else "."))
        say(f"{opened.name} holds {sum(classes.values()):,} events in {len(classes):,} classes.")
    if stop.is_set():
        warn(_after_interruption(file, read))
        raise typer.Exit(130)
    if rows.bad and not read and not source.skipped:
        raise StreamNBError(f"no row of {file} could be learned")


def _after_interruption(file: Path, learned: int) -> str:
    if str(file) != "-" and file.is_file():
        return "Stopped early. The same command goes on from here."
    return (
        f"Stopped early, with {learned:,} rows learned. A pipe never resumes: "
        "if those rows are sent again, any with no id count twice."
    )
