"""`export`, `import`, `prune` and `drop`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from stream_nb.cli import options as o
from stream_nb.cli.terminal import print_json, progress, say
from stream_nb.errors import Conflict, NoModel, StreamNBError
from stream_nb.learning import pruning
from stream_nb.model.names import CLASSES
from stream_nb.store import modelfile
from stream_nb.store.protocol import Snapshot, Store
from stream_nb.store.replica import META, Replica

ModelFile = Annotated[Path, typer.Argument(help="The model file.")]


def export(
    path: ModelFile, json: o.Json = False, model: o.Model = o.MODEL, store: o.Store = o.STORE
) -> None:
    """Write one consistent snapshot of a model, offsets included. Learners can keep running.

    The file also works as a `--store`.
    """
    if path.exists() and not modelfile.is_model(path):
        raise StreamNBError(f"{path} exists and is not a model file, so it is left alone")
    with o.reading(store, model) as opened, progress("Exporting", None):
        snapshot = opened.snapshot()
        modelfile.save(path, opened.name, snapshot)
    _report("Exported", opened.name, snapshot, json)


def import_(
    path: ModelFile,
    overwrite: Annotated[bool, o.option("overwrite", "Replace a model of that name.")] = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Restore a model file under any name, all or nothing. Learners resume from its offsets."""
    with progress("Importing", None):
        _, snapshot = modelfile.load(path)
        with o.writing(store, model, discarding=overwrite) as opened:
            opened.restore(snapshot, overwrite=overwrite)
    _report("Imported", opened.name, snapshot, json)


def prune(
    keep: Annotated[
        str | None,
        o.option(
            "keep", "Stored counts to keep: a number, or a share such as `25%`. Default: 90%."
        ),
    ] = None,
    dry_run: Annotated[bool, o.option("dry-run", "Say what would go, and change nothing.")] = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Delete the rarest features. It works while learners run, and when Redis is full."""
    with (o.reading if dry_run else o.writing)(store, model) as opened, progress("Pruning", None):
        replica = opened.replica()
        before = replica.tables.size
        target = _target(keep or "90%", before)
        plan = pruning.plan(replica, target)
        if not dry_run:
            _prune_to(opened, replica, plan, target)
    features, after = sum(map(len, plan.features.values())), before - plan.counts
    if json:
        print_json({"dry_run": dry_run, "features": features, "before": before, "after": after})
    elif not features:
        say(f"Nothing to prune: the model has {before:,} stored counts.")
    else:
        say(
            f"{'Would prune' if dry_run else 'Pruned'} {features:,} features with a total of "
            f"{plan.commonest:,} or less, leaving {after:,} of {before:,} stored counts."
        )


def drop(
    yes: Annotated[bool, o.option("yes", "Do not ask first.")] = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
) -> None:
    """Delete a model: its counts, its offsets and all else stored with it."""
    with o.writing(store, model, discarding=True) as opened:
        if not yes:
            typer.confirm(
                f"Delete the model {opened.name!r} in {opened.address}?", abort=True, err=True
            )
        if not opened.drop():
            raise NoModel(f"there is no model {opened.name!r} in {opened.address}")
    if json:
        print_json({"model": opened.name, "dropped": True})
    else:
        say(f"Dropped {opened.name}.")


def _report(verb: str, name: str, snapshot: Snapshot, json: bool) -> None:
    version = int(snapshot[META]["version"])
    events = sum(map(int, snapshot.get(CLASSES, {}).values()))
    if json:
        print_json({"model": name, "version": version, "events": events})
    else:
        say(f"{verb} {name} at version {version}, with {events:,} events.")


def _target(keep: str, size: int) -> int:
    try:
        target = int(size * float(keep[:-1]) / 100) if keep.endswith("%") else int(keep)
    except (ValueError, OverflowError):
        target = -1
    if target < 0:
        raise typer.BadParameter("give a number, or a share such as 25%", param_hint="--keep")
    return target


def _prune_to(store: Store, replica: Replica, plan: pruning.Plan, target: int) -> None:
    epoch = replica.epoch
    while True:
        with suppress(Conflict):
            return pruning.prune(store, replica, plan)
        if (replica := store.replica()).epoch != epoch:
            raise StreamNBError("the model was replaced meanwhile; the new one was not pruned")
        plan = pruning.plan(replica, target)
