"""`export`, `import`, `prune` and `drop`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stream_nb.api.catalog import Catalog
from stream_nb.api.model import Copied, Model
from stream_nb.cli import options as o
from stream_nb.cli.terminal import print_json, progress, say

KEEP_HELP = "Stored counts to keep: a number, or a share such as `25%`. Default: 90%."
ModelFile = Annotated[Path, typer.Argument(help="The model file.")]


def export(
    path: ModelFile, json: o.Json = False, model: o.Model = o.MODEL, store: o.Store = o.STORE
) -> None:
    """Write one consistent snapshot of a model, offsets included. Learners can keep running.

    The file also works as a `--store`.
    """
    with Model.open(store, model) as opened, progress("Exporting", None):
        copied = opened.export(path)
    _report("Exported", copied, json)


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
    _report("Imported", copied, json)


def prune(
    keep: Annotated[str | None, o.option("keep", KEEP_HELP)] = None,
    dry_run: Annotated[bool, o.option("dry-run", "Say what would go, and change nothing.")] = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Delete the rarest features. It works while learners run, and when Redis is full."""
    with (
        Model.open(store, model, writable=not dry_run, own=True) as opened,
        progress("Pruning", None),
    ):
        target = partial(_target, keep or "90%")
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


def _report(verb: str, copied: Copied, json: bool) -> None:
    if json:
        print_json(copied._asdict())
    else:
        say(f"{verb} {copied.model} at version {copied.version}, with {copied.events:,} events.")


def _target(keep: str, size: int) -> int:
    try:
        target = math.floor(size * float(keep[:-1]) / 100) if keep.endswith("%") else int(keep)
    except (ValueError, OverflowError):
        target = -1
    if target < 0:
        raise typer.BadParameter("give a number, or a share such as 25%", param_hint="--keep")
    return target
