"""`init` and `tune`, which each print a spec after testing it on a sample."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import tomli_w
import typer

from stream_nb.analysis import tuning
from stream_nb.analysis.columns import listed
from stream_nb.analysis.draft import Proposal
from stream_nb.analysis.folds import FOLDS
from stream_nb.analysis.proposal import propose
from stream_nb.analysis.sampling import sample
from stream_nb.analysis.tuning import Metric
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import (
    PlainTable,
    err,
    merged_rows,
    print_json,
    progress,
    start_logging,
    warn,
)
from stream_nb.cli.topics import topic_events
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.learning.labels import LabelReader
from stream_nb.serde import Decoder
from stream_nb.spec import Spec
from stream_nb.spelling import counted
from stream_nb.transport.files import Row

RECORDS_PER_SAMPLED = 10  # A topic may be huge, so its sample comes from its latest records.
PROBLEMS_SHOWN = 3
WARNINGS_SHOWN = 10
METRIC_NAMES = dict(zip(Metric, ["Accuracy", "Macro F1", "Log loss"], strict=True))


def init(
    file: Annotated[Path | None, typer.Argument(help=o.FILE_HELP)] = None,
    topic: Annotated[str | None, o.option("topic", "With no FILE, sample this topic.")] = None,
    label: o.Label = None,
    most: o.Sample = o.SAMPLE,
    json: o.Json = False,
    *,
    layout: o.FileLayout,
    decoder: o.Decoding,
    kafka: o.KafkaOptions,
) -> None:
    """Propose a spec from a sample of a file, or of a topic's latest records, and test it there.

    Save it with `> spec.toml`, look it over, and pass it to other commands as `--spec`.
    """
    if file:
        names = [label or "label", "text", "id"]  # These also name two columns that have no header.
        found = InputFile(file, o.FileReading(layout, decoder)).as_written(names, doing="Sampling")
    elif topic:
        found = _latest_rows(kafka, topic, decoder, RECORDS_PER_SAMPLED * most)
    else:
        raise typer.BadParameter("give either FILE or --topic")
    rows = sample(found, most, _primary_key if decoder.mirrors else lambda _: None).items
    events = [row.event for row in rows if row.event and row.event.get("retract") is not True]
    is_table = any(row.from_table for row in rows)
    with progress("Testing", None):
        proposal = propose(events, label, is_table=is_table, mapped=decoder.mapped)
    Spec.parse(proposal.settings)
    _show_findings(proposal)
    if json:
        print_json(proposal.settings)
    else:
        sys.stdout.buffer.write(proposal.toml().encode())  # TOML is UTF-8, whatever the locale.


def _show_findings(proposal: Proposal) -> None:
    if proposal.left_out:
        warn(f"Left out {listed(proposal.left_out)}; the TOML's comments say why.")
    doubtful = [path for path in proposal.fields if path in proposal.warnings]
    for path in doubtful[:WARNINGS_SHOWN]:
        warn(f"Check {path!r}: {'; '.join(proposal.warnings[path])}.")
    if others := doubtful[WARNINGS_SHOWN:]:
        warn(f"Check the TOML's comments on {listed(others)} too.")
    if proposal.scope:
        warn(f"If {proposal.scope!r} names tenants, make it the `scope`, or they share classes.")
    if proposal.time:
        warn(f"If old events go stale, set `time` to {proposal.time!r}, with a `window`.")
    warn(proposal.result)


def _latest_rows(kafka: o.KafkaOptions, topic: str, decoder: Decoder, last: int) -> Iterator[Row]:
    """Report the records that cannot be read once for each cause, since it may be all of them."""
    start_logging()
    problems: Counter[str] = Counter()
    with kafka.connect() as brokers, progress("Sampling", None):
        for record, event in topic_events(brokers, topic, decoder, last):
            if isinstance(event, BadEvent):
                problems[str(event)] += 1
            else:
                yield Row(record.offset, event)
    for problem, records in problems.most_common(PROBLEMS_SHOWN):
        warn(f"Left out {counted(records, 'record')} of {topic}: {problem}")


def _primary_key(change: Row) -> str | None:
    """Of a table's changes, only the last of each row is sampled, so that its id looks unique."""
    id = (change.event or {}).get("id")
    return None if id is None else str(id)


def tune(
    file: o.File,
    most: o.Sample = o.SAMPLE,
    metric: Annotated[Metric, o.option("metric", "What to optimise.")] = Metric.ACCURACY,
    json: o.Json = False,
    *,
    overrides: o.SpecOptions,
    reading: o.FileInput,
) -> None:
    """Cross-validate variants, α, features and balance on a sample of a file; print the best spec.

    `--variant` or `--alpha` fixes that setting. For tags it tries features and thresholds. The
    table of results goes to standard error.
    """
    fresh = overrides.fresh()
    if fresh.scope:
        raise StreamNBError(
            "tune draws its folds from one set of classes, and under `scope` each tenant has its "
            "own. Compare settings with `evaluate`, as in --variant complement or --alpha 0.1."
        )
    rows = InputFile(file, reading).read(fresh, LabelReader(fresh, ()).read, doing="Sampling")
    examples, merged = tuning.examples(rows, fresh, most)
    candidates = tuning.candidates(overrides, [event for event, _ in examples])
    with progress("Tuning", None if fresh.multilabel else len(examples)) as advance:
        if fresh.multilabel:
            results = list(tuning.for_tags(candidates, examples, metric))
        else:
            results = tuning.race(candidates, examples, metric, advance)
    best, name = tuning.best(results), METRIC_NAMES[metric]

    if fresh.multilabel:
        name = "Micro F1" if metric is Metric.ACCURACY else name
        warn(f"{name} on {best.events:,} of {len(examples):,} events; * is the best.")
    else:
        warn(f"{name} over {FOLDS} folds of {len(examples):,} events; * is the best.")
    if not all(result.finished for result in results):
        warn(f"It was tested on {best.events:,}. Those in brackets fell behind and were dropped.")
    if merged:
        warn(merged_rows(merged))
    err.print(_table(results, best, metric))
    if best.balance:
        warn(f"The best has a balance of {best.balance:g}, which favours rare classes.")
    if not best.candidate.spec.formula.reversible:
        warn("nbsvm depends on the order of events, and cannot wholly undo one that it learned.")
    if json:
        print_json(best.settings)
    else:
        tomli_w.dump(best.settings, sys.stdout.buffer)


def _table(results: Sequence[tuning.Result], best: tuning.Result, metric: Metric) -> PlainTable:
    def cell(result: tuning.Result) -> str:
        figure = f"{-result.score:.3f}" if metric is Metric.LOG_LOSS else f"{result.score:.1%}"
        if result is best:
            return f"*{figure}"
        return figure if result.finished else f"({figure})"

    if best.candidate.spec.multilabel:
        table = PlainTable("variant", ">threshold", ">result")
        for each in results:
            table.add(
                each.candidate.name, f"{each.candidate.spec.min_confidence or 0.5:g}", cell(each)
            )
        return table
    cells = {(r.candidate.name, r.candidate.spec.smoothing): cell(r) for r in results}
    alphas = sorted({alpha for _, alpha in cells})
    table = PlainTable("variant", *(f">α = {alpha:g}" for alpha in alphas))
    table.collapse_padding = True
    for name in dict.fromkeys(name for name, _ in cells):
        table.add(name, *(cells.get((name, alpha), "") for alpha in alphas))
    return table
