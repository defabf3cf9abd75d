"""`evaluate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import tomli_w
import typer
from msgspec.structs import asdict

from stream_nb.analysis.evaluation import Evaluation, LabelOrder, Report
from stream_nb.analysis.sampling import spooled
from stream_nb.analysis.thresholds import LEVEL, Threshold
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import (
    abstentions,
    interval,
    merged_rows,
    out,
    print_json,
    progress,
    quality_tables,
    say,
    warn,
)
from stream_nb.errors import StreamNBError
from stream_nb.fields.values import as_label
from stream_nb.learning.labels import Labelled
from stream_nb.spelling import counted

MOST_BATCH = 10**9

BATCH_HELP = "Events tested before any of them is learned. Default: 2% of those so far, up to 512."
ORDER_HELP = "Test in file order, even if the rows are grouped by label."
PLOT_HELP = "Draw the results, and what thresholds would do. Needs the `plot` extra."
CLASS_HELP = "The class to find a threshold for; see `--precision`."
PRECISION_HELP = "The share of that class's predictions that must be right, such as 0.99."


def evaluate(
    train: o.File,
    test: Annotated[Path | None, typer.Argument(help="Labelled events to test on.")] = None,
    batch: Annotated[int | None, o.option("batch", BATCH_HELP, min=1, max=MOST_BATCH)] = None,
    plot: Annotated[Path | None, o.option("plot", PLOT_HELP)] = None,
    keep_order: Annotated[bool, o.option("keep-order", ORDER_HELP)] = False,
    wanted: Annotated[str | None, o.option("class", CLASS_HELP)] = None,
    precision: Annotated[float | None, o.option("precision", PRECISION_HELP, min=0, max=1)] = None,
    json: o.Json = False,
    scope: o.Scope = None,
    *,
    overrides: o.SpecOptions,
    reading: o.FileInput,
) -> None:
    """Measure a spec on labelled files, with no services and no stored model.

    Without TEST, each event of TRAIN is predicted before it is learned. That is in file order,
    unless the rows are grouped by label. With --scope, all are learned and one tenant's are tested.
    """
    evaluation = Evaluation(overrides, scope)
    is_mixed = bool(evaluation.spec.scope and not scope)
    if plot and is_mixed:
        raise StreamNBError("--plot draws one set of classes, so it needs --scope NAME")
    if str(train) == str(test) == "-":
        raise typer.BadParameter("standard input can be TRAIN or TEST, not both")
    if (wanted is None) != (precision is None):
        raise typer.BadParameter("give --class and --precision together")
    if wanted is not None and (wanted := as_label(wanted)) == evaluation.spec.fallback:
        raise StreamNBError(f"{wanted!r} is the fallback, so no threshold can hold it back")
    if plot and evaluation.spec.multilabel:
        raise StreamNBError("--plot draws classes that exclude each other, so it cannot show tags")
    if plot:
        from stream_nb.cli import plots  # Slow to import, and optional.

        plots.check_destination(plot)

    to_learn, to_test = InputFile(train, reading), InputFile(test or train, reading)
    rows = to_learn.read(evaluation.spec, evaluation.read, doing="Reading")
    if test or keep_order:
        evaluation.learn(rows, testing=not test or bool(plot), batch=batch)
        shuffled = False
    else:
        shuffled = _test_and_learn(evaluation, rows, batch)
    report = evaluation.report(
        to_test.read(evaluation.spec, evaluation.read_test, doing="Testing") if test else None
    )
    for remark in evaluation.names.news():
        warn(remark)
    bad = to_learn.bad + to_test.bad
    if not json:
        _show(report, bad, held_out=bool(test), shuffled=shuffled, is_mixed=is_mixed)
    found = report.guesses.threshold(wanted, precision or 0) if wanted else None
    if json:
        figures = {name: value for name, value in asdict(report).items() if name != "guesses"}
        print_json(figures | {"bad": bad, "shuffled": shuffled, "threshold": found})
    elif found:
        _show_threshold(found)
    if plot:
        plots.save(plots.draw(report, found, held_out=bool(test)), plot)


def _test_and_learn(evaluation: Evaluation, rows: Iterable[Labelled], batch: int | None) -> bool:
    """Tell whether the rows had to be shuffled, which is known only once all are read."""
    order = LabelOrder()
    with spooled(order.watch(rows), evaluation.key) as spool:
        ordered = spool.read(shuffled=order.is_grouped)
        with progress("Testing", spool.size) as advance:
            evaluation.learn(ordered, testing=True, batch=batch, on_progress=advance)
    return order.is_grouped


def _show(report: Report, bad: int, *, held_out: bool, shuffled: bool, is_mixed: bool) -> None:
    how = f"after learning {report.learned:,}" if held_out else "each before it was learned"
    left_out = f"; left out {bad:,} bad rows" if bad else ""
    say(f"Tested {report.events:,} events, {how}{left_out}.")
    if shuffled:
        say("The file is grouped by label, so it was tested in shuffled order; see --keep-order.")
    if report.merged:
        say(merged_rows(report.merged))
    say()
    whose = "each scope's" if is_mixed else "the"
    baseline = f"{whose} commonest class alone gives {report.baseline:.1%}"
    if report.micro_f1 is None:
        say(f"accuracy   {report.accuracy:.1%} ({baseline})")
        say(f"interval   {interval(report)}, at 95%")
    else:
        say(f"all right  {report.accuracy:.1%} of events ({interval(report)}, at 95%)")
        say(f"micro F1   {report.micro_f1:.1%}")
    say(f"macro F1   {report.macro_f1:.1%}")
    say(f"log loss   {report.log_loss:.3f}")
    too_few = "" if report.calibrated else " (too few events to calibrate)"
    say(f"ECE        {report.ece:.1%}{too_few}")
    if report.abstained:
        say(f"abstained  {abstentions(report)}")
    if is_mixed:
        say()
        say("These figures are over all scopes. --scope NAME gives one's, with its classes.")
        return
    for table in quality_tables(report):
        out.print(table)


def _show_threshold(found: Threshold) -> None:
    say()
    say(f"A threshold of {found.threshold} gives {found.label!r} to {counted(found.predicted)}.")
    for name, share, (low, high) in (
        ("precision", found.precision, found.precision_interval),
        ("recall", found.recall, found.recall_interval),
    ):
        say(f"{name:<10} {share:.1%} ({LEVEL:.0%} interval: {low:.1%} to {high:.1%})")
    entry = tomli_w.dumps({found.label: found.threshold}).strip()
    say(f"In the spec: thresholds = {{ {entry} }}")
