"""`classes`."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import msgspec
import typer

from stream_nb.cli import options as o
from stream_nb.cli.terminal import PlainTable, out, print_json, progress, say, warn
from stream_nb.repair.classes import Change, Listing, apply, preview, scope_sizes
from stream_nb.spelling import counted
from stream_nb.store.protocol import Store

SCOPES_SHOWN = 20
ACTION_HELP = "`merge A B --into C`, `rename OLD NEW` or `retire A`. With none, it lists them."


class Action(StrEnum):
    MERGE, RENAME, RETIRE = "merge", "rename", "retire"


def classes(
    action: Annotated[Action | None, typer.Argument(help=ACTION_HELP, metavar="[ACTION]")] = None,
    names: Annotated[list[str] | None, typer.Argument(help="The classes.")] = None,
    into: Annotated[str | None, o.option("into", "The class to merge them into.")] = None,
    dry_run: o.DryRun = False,
    yes: o.Yes = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    scope: o.Scope = None,
    store: o.Store = o.STORE,
) -> None:
    """List the classes, or merge, rename or retire some while workers run.

    A change covers what has been learned and all later labels. It says what it will do and, on a
    terminal, asks first. In a model with scopes, it needs `--scope`.
    """
    if (action is Action.MERGE) != (into is not None):
        raise typer.BadParameter("`merge` needs it, and nothing else takes it", param_hint="--into")
    if action is None:
        with o.reading(store, model) as opened:
            o.check_scope(opened, scope)
            if opened.meta().spec.scope and not scope:
                _show_scopes(opened, json)
            else:
                (print_json if json else _show)(Listing.read(opened, scope))
        return
    if not names or (action is Action.RENAME and len(names) != 2):
        raise typer.BadParameter(f"give {ACTION_HELP.partition('. ')[0]}")
    if action is Action.RENAME:
        *names, into = names

    tell = warn if json else say
    with o.writing(store, model) as opened:
        o.check_scope(opened, scope)
        change = preview(opened, names, into, renames=action is Action.RENAME, scope=scope)
        for line in _effects(change):
            tell(line)
        if (serving := opened.route.target()) != opened.name:
            warn(f"The alias {model} leads to {serving}, which this does not change.")
        if not dry_run:
            if change.classes and not yes and sys.stdin.isatty():
                typer.confirm("Go on?", abort=True, err=True)
            with progress("Changing", None):
                apply(opened, change)
    if json:
        print_json(msgspec.to_builtins(change) | {"dry_run": dry_run})
    elif change.classes:
        say("Nothing was changed." if dry_run else "Done.")


def _show_scopes(store: Store, json: bool) -> None:
    sizes, table = scope_sizes(store), PlainTable("scope", ">classes", ">events")
    if json:
        print_json({"model": store.name, "scopes": sizes})
        return
    for scope, size in islice(sizes.items(), SCOPES_SHOWN):
        table.add(scope, size.classes, size.events)
    out.print(table if sizes else f"{store.name} has no scopes yet.")
    if (more := len(sizes) - SCOPES_SHOWN) > 0:
        say(f"{more:,} more scopes are no larger; --json lists them all.")
    say("For one scope's classes, give --scope.")


def _show(listing: Listing) -> None:
    kind, events = "tag" if listing.multilabel else "class", listing.classes
    table = PlainTable(kind, ">events", ">share", "also takes")
    total, formers = max(sum(events.values()), 1), dict[str | bool, list[str]]()
    for old, new in listing.relabel.items():
        formers.setdefault(new, []).append(old)
    for name, count in events.items():
        table.add(name, count, f"{count / total:.1%}", ", ".join(formers.get(name, ())))
    where = f" in the scope {listing.scope!r}" if listing.scope else ""
    out.print(table if events else f"{listing.model} has no classes yet{where}.")
    if False in formers:
        say(f"Retired: {', '.join(formers[False])}")
    for first, second in listing.alike:
        say(f"{first!r} and {second!r} look alike.")
    if listing.unfinished:
        say("Counts are being moved. If that was cut short, the next writer finishes it.")


def _effects(change: Change) -> Iterator[str]:
    if not change.classes:
        yield f"{change.model} has those classes as asked already."
        return
    model = f"the scope {change.scope!r} of {change.model}" if change.scope else change.model
    going = ", ".join(f"{name!r} ({counted(count)})" for name, count in change.classes.items())
    if change.into:
        is_new = change.events == sum(change.classes.values())
        kind = "tag" if change.multilabel else "class"
        into = f"the new {kind} {change.into!r}" if is_new else repr(change.into)
        yield f"In {model}, {going} will go into {into}, making {counted(change.events)}."
        yield f"Later labels under those names, and predictions, will be {change.into!r}."
    elif change.multilabel:
        yield f"In {model}, {going} will be taken off all events. This cannot be undone."
        yield "Later labels will be learned without those tags."
    else:
        yield f"In {model}, {going} will be deleted. This cannot be undone."
        yield "Later labels under those names will be refused, as `unknown_class`."
    for key, (before, after) in change.settings.items():
        yield f"`{key}` will lose {_only(before, after)}, and gain {_only(after, before)}."
    if change.left < 2 and not change.multilabel:
        whole = "scope" if change.scope else "model"
        yield f"That leaves fewer than two classes, so the {whole} will abstain until it has two."


def _only(setting: Any, other: Any) -> str:
    """Spell the entries of one setting that the other lacks."""

    def entries(value: Any) -> list[str]:
        if isinstance(value, dict):
            return [f"{name!r} = {number:g}" for name, number in value.items()]
        return list(map(repr, [value] if isinstance(value, str) else value or ()))

    shared = set(entries(other))
    return ", ".join(each for each in entries(setting) if each not in shared) or "nothing"
