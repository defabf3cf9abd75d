"""`models` and `alias`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from stream_nb.api.catalog import Catalog, Moved
from stream_nb.cli import options as o
from stream_nb.cli.terminal import PlainTable, out, print_json, say, warn


def models(json: o.Json = False, store: o.Store = o.STORE) -> None:
    """List every model and alias in the store."""
    catalog = Catalog(store)
    listed, aliases = catalog.models(), catalog.aliases()
    if json:
        return print_json({"models": listed, "aliases": aliases})
    table = PlainTable("model", ">events", ">classes", ">version", "variant", "fields", "topics")
    for m in listed:
        if m.problem:
            warn(f"{m.model} cannot be read: {m.problem}")
        else:
            lists = ", ".join(m.fields), ", ".join(m.topics)
            table.add(m.model, m.events, m.classes, m.version, m.variant, *lists)
    out.print(table if listed else "The store holds no model.")
    table, names = PlainTable("alias", "model", "before", "since"), {m.model for m in listed}
    for a in aliases:
        since = f"{datetime.fromtimestamp(a.since // 1000, UTC):%Y-%m-%d %H:%M} UTC"
        table.add(a.alias, a.model + " (missing)" * (a.model not in names), a.previous or "", since)
    return out.print("", table, sep="\n") if aliases else None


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
        say(_described(moved))


def _described(moved: Moved) -> str:
    name, model, previous, _ = moved
    if not model:
        return f"Removed {name}. Scorers that follow it keep {previous} until they stop."
    if model == previous:
        return f"{name} leads to {model} already."
    back = f" To go back: stream-nb alias {name} {previous}" if previous else ""
    return f"{name} now leads to {'the model of that name' if model == name else model}.{back}"
