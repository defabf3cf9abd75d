"""The commands that handle whole models: list, compare, promote, copy, shrink and delete them."""

import math
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from stream_nb.api.catalog import Catalog, Moved
from stream_nb.api.model import Copied, Model
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import PlainTable, out, print_json, progress, say, start_logging, warn
from stream_nb.repair.compare import Comparison, ModelPair
from stream_nb.spelling import counted

CLASSES_SHOWN = 20
KEEP_HELP = "Stored counts to keep: a number, or a share such as `25%`. Default: 90%."
ModelFile = Annotated[Path, typer.Argument(help="The model file.")]


def models(json: o.Json = False, store: o.Store = o.STORE) -> None:
    """List every model and alias in the store."""
    catalog = Catalog(store)
    listed, aliases = catalog.models(), catalog.aliases()
    if json:
        print_json({"models": listed, "aliases": aliases})
        return
    table = PlainTable("model", ">events", ">classes", ">version", "variant", "fields", "topics")
    for m in listed:
        if m.problem:
            warn(f"{m.model} cannot be read: {m.problem}")
        else:
            lists = ", ".join(m.fields), ", ".join(m.topics)
            classes = f"{m.classes:,} in {m.scopes:,} scopes" if m.scopes else m.classes
            table.add(m.model, m.events, classes, m.version, m.variant, *lists)
    out.print(table if listed else "The store holds no model.")
    table, names = PlainTable("alias", "model", "before", "since"), {m.model for m in listed}
    for a in aliases:
        since = f"{datetime.fromtimestamp(a.since // 1000, UTC):%Y-%m-%d %H:%M} UTC"
        target = a.model if a.model in names else f"{a.model} (missing)"
        table.add(a.alias, target, a.previous or "", since)
    if aliases:
        out.print("", table, sep="\n")


def alias(
    name: Annotated[str, typer.Argument(help="What scorers pass as `--model`.")],
    model: Annotated[str | None, typer.Argument(help="The model that it should lead to.")] = None,
    remove: Annotated[bool, o.option("remove", "Delete the alias.")] = False,
    json: o.Json = False,
    store: o.Store = o.STORE,
) -> None:
    """Promote or roll back: make `--model NAME` follow a model.

    Running scorers load it and then switch, and no prediction is repeated or missed. NAME may be
    that of a model, whose learners go on teaching it; `alias NAME NAME` goes back to it.
    """
    if remove == (model is not None):
        raise typer.BadParameter("give either MODEL or --remove")
    moved = Catalog(store).remove(name) if model is None else Catalog(store).point(name, model)
    for warning in moved.warnings:
        warn(warning)
    if json:
        print_json(moved._asdict())
    else:
        say(_alias_news(moved))


def _alias_news(moved: Moved) -> str:
    name, model, previous, _ = moved
    if not model:
        return f"Removed {name}. Scorers that follow it keep {previous} until they stop."
    if model == previous:
        return f"{name} leads to {model} already."
    back = f" To go back: stream-nb alias {name} {previous}" if previous else ""
    return f"{name} now leads to {'the model of that name' if model == name else model}.{back}"


def compare(
    a: Annotated[str, typer.Argument(help="A model or an alias, such as the one that serves.")],
    b: Annotated[str, typer.Argument(help="The one to compare it with.")],
    file: Annotated[Path | None, o.option("file", "Test on these labels instead.")] = None,
    last: Annotated[int, o.option("last", "How many recent records to take.", min=1)] = 5000,
    json: o.Json = False,
    scope: o.Scope = None,
    store: o.Store = o.STORE,
    *,
    kafka: o.KafkaOptions,
    layout: o.FileLayout,
    decoder: o.Decoding,
) -> None:
    """Judge two models on the same recent labels, and say if the difference is beyond chance.

    A label that a model has learned is scored with its own counts left out. Nothing is written.
    """
    start_logging()
    with closing(ModelPair(store, a, b, scope)) as pair:
        if file:
            rows = InputFile(file, o.FileReading(layout, decoder))
            read = rows.read(pair.spec, pair.checked, doing="Testing")
            found = pair.on_rows(rows.name, read)
        else:
            with kafka.connect() as brokers, progress("Testing", None):
                found = pair.on_recent_labels(brokers, decoder, last)
    if json:
        print_json(found)
    else:
        _show_comparison(found)


def _show_comparison(found: Comparison) -> None:
    a, b = found.a, found.b
    kind, kinds = ("class", "classes") if a.micro_f1 is None else ("tag", "tags")
    say(f"Tested both on {found.events:,} {found.basis}.")
    for names in islice(found.joined.values(), CLASSES_SHOWN):
        say(f"Taken as one {kind}: {', '.join(map(repr, names))}")
    totals = PlainTable("", f">{a.model}", f">{b.model}")
    shown = {"accuracy": "accuracy", "macro F1": "macro_f1", "ECE": "ece"}
    if a.micro_f1 is not None:
        say("Accuracy is the share of events with all their tags right.")
        shown = {"micro F1": "micro_f1"} | shown
    for name, field in shown.items():
        totals.add(name, *(f"{getattr(side, field):.1%}" for side in (a, b)))
    if a.abstained or b.abstained:
        totals.add("abstained, so wrong", a.abstained, b.abstained)
    totals.add("right alone", a.only_right, b.only_right)
    scores = f">F1 {a.model}", f">F1 {b.model}"
    classes = PlainTable(kind, ">events", *scores, ">right alone", "better")
    for label, c in islice(found.classes.items(), CLASSES_SHOWN):
        alone = "{:,} : {:,}".format(*c.only_right)
        classes.add(label, c.events, *(f"{f1:.1%}" for f1 in c.f1), alone, c.better or "")
    out.print("", totals, "", *([classes, ""] if found.classes else []), sep="\n")
    if (more := len(found.classes) - CLASSES_SHOWN) > 0:
        say(f"{more:,} more {kinds} differ less; --json lists them all.")
    low, high = (f"{100 * end:+.1f}" for end in found.interval)
    chance = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.3f}"
    verdict = f"{found.better} is better, beyond" if found.better else "The difference is within"
    say(
        f"{verdict} chance ({chance}). Against {a.model}, {b.model} is "
        f"{100 * found.difference:+.1f} points of accuracy (95% interval {low} to {high})."
    )


def export(
    path: ModelFile, json: o.Json = False, model: o.Model = o.MODEL, store: o.Store = o.STORE
) -> None:
    """Write one consistent snapshot of a model, offsets included. Learners can keep running.

    The file also works as a `--store`.
    """
    with Model.open(store, model) as opened, progress("Exporting", None):
        copied = opened.export(path)
    _report_copy("Exported", copied, json)


def import_(
    path: ModelFile,
    overwrite: Annotated[bool, o.option("overwrite", "Replace a model of that name.")] = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Restore a model file under any name, all or nothing. Learners resume from its offsets."""
    with (
        Model.open(store, model, writable=True, discarding=overwrite) as opened,
        progress("Importing", None),
    ):
        copied = opened.restore(path, overwrite=overwrite)
    _report_copy("Imported", copied, json)


def prune(
    keep: Annotated[str | None, o.option("keep", KEEP_HELP)] = None,
    dry_run: o.DryRun = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Delete the rarest features. It works while learners run, and when Redis is full.

    With scopes, the largest lose their own rarest features, down to a common size.
    """
    with (
        Model.open(store, model, writable=not dry_run, own=True) as opened,
        progress("Pruning", None),
    ):
        target = partial(_counts_to_keep, keep or "90%")
        features, before, after, commonest = opened.prune(target, dry_run=dry_run)
    if json:
        print_json({"dry_run": dry_run, "features": features, "before": before, "after": after})
    elif not features:
        say(f"Nothing to prune: the model has {before:,} stored counts.")
    else:
        say(
            f"{'Would prune' if dry_run else 'Pruned'} {features:,} features with a total of "
            f"{commonest:,} or less, leaving {after:,} of {before:,} stored counts."
        )


def drop(
    yes: o.Yes = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Delete a model: its counts, its offsets and all else stored with it."""
    with Model.open(store, model, discarding=True) as opened:
        name, address = opened.store.name, opened.store.address
        Catalog(store).check_unused(name)
        if not yes:
            typer.confirm(f"Delete the model {name!r} in {address}?", abort=True, err=True)
        opened.drop()
    if json:
        print_json({"model": name, "dropped": True})
    else:
        say(f"Dropped {name}.")


def _report_copy(verb: str, copied: Copied, json: bool) -> None:
    if json:
        print_json(copied._asdict())
    else:
        say(f"{verb} {copied.model} at version {copied.version}, with {counted(copied.events)}.")


def _counts_to_keep(keep: str, size: int) -> int:
    try:
        target = math.floor(size * float(keep[:-1]) / 100) if keep.endswith("%") else int(keep)
    except (ValueError, OverflowError):
        target = -1
    if target < 0:
        raise typer.BadParameter("give a number, or a share such as 25%", param_hint="--keep")
    return target
