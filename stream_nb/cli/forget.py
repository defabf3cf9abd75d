"""`forget`."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from json import detect_encoding
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_nb.api.catalog import Catalog
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import print_json, progress, say, some_of, warn
from stream_nb.counts.scopes import qualified, scope_name, unqualified
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.model.events import EventReader
from stream_nb.repair.forget import Request, Traces, erase, find
from stream_nb.repair.scopes import Holdings, erase_scope
from stream_nb.repair.undo import id_in_scope
from stream_nb.serde.codecs import decode
from stream_nb.spec import Spec
from stream_nb.spelling import counted
from stream_nb.store.protocol import Store

ID_HELP = "An event's id; repeat for more."
EVENT_HELP = "The event as it was learned. Its counts may need it, and others with its id stay."
IDS_HELP = "A file with one id a line, or a table with a column of them."
EVENTS_HELP = "A file of the events as they were learned, each taken as --event is."
HOLDINGS = {
    "unknown_content": "counts that only --event can find",
    "ledger": "a ledger entry",
    "sample": "a copy in the sample",
    "outcomes": "an outcome for live quality",
    "remembered": "the event as it was scored",
    "waiting": "a waiting label",
}
OUT_OF_REACH = [
    "topics, with their dead letters and predictions, from which relearning would bring it back",
    "exports",
    "the snapshots and append-only files of Redis, until they are next rewritten",
]


def forget(
    context: typer.Context,
    id: Annotated[list[str] | None, o.option("id", ID_HELP)] = None,
    event: Annotated[str | None, o.option("event", EVENT_HELP, metavar="JSON")] = None,
    ids: Annotated[Path | None, o.option("ids", IDS_HELP, metavar="FILE")] = None,
    events: Annotated[Path | None, o.option("events", EVENTS_HELP, metavar="FILE")] = None,
    dry_run: o.DryRun = False,
    yes: o.Yes = False,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    scope: o.Scope = None,
    store: o.Store = o.STORE,
    *,
    reading: o.FileInput,
) -> None:
    """Erase events from a model, and from every other that learns from the same topics.

    They go from the counts, the ledger, the sample, live quality, remembered events, waiting labels
    and the change stream. Workers can keep running. On a terminal, it asks first. It exits with 1
    if an event may still be in the counts. Given only `--scope`, it erases that whole scope,
    and exits with 1 if it finds nothing of it.
    """
    is_whole = not (id or ids or events)
    source = context.get_parameter_source("scope")  # A variable left set must not erase a tenant.
    if is_whole and not (scope and source and source.name == "COMMANDLINE"):
        raise typer.BadParameter("give it, or --ids, --events or --scope", param_hint="--id")
    if event and len(id or ()) != 1:
        raise typer.BadParameter("it needs one --id; for more, use --events", param_hint="--event")
    with ExitStack() as held:
        names, unreadable = Catalog(store).sharing_events(model)
        stores = [held.enter_context(o.writing(store, name)) for name in names]
        reader = _ScopedReader(stores[0].meta().spec, scope)
        reader.spec.check_scope(scope)
        # In a model with other scopes, or none, the same id may be another tenant's.
        unlike = [each.name for each in stores if each.meta().spec.scope != reader.spec.scope]
        stores = [each for each in stores if each.name not in unlike]
        beyond = [f"the model {m.model}, which cannot be read ({m.problem})" for m in unreadable]
        beyond += [f"the model {name}, whose `scope` differs" for name in unlike]
        run = _Erasure(stores, beyond, dry_run, yes, json)
        if scope and is_whole:
            run.of_scope(scope)
        else:
            data = reader.claimed(decode(event.encode()), scope) if event else None
            requests = [Request(reader.typed(each, data), data) for each in dict.fromkeys(id or ())]
            if ids:
                requests += map(Request, dict.fromkeys(_listed_ids(ids, reading, reader)))
            if events:
                requests += _events_in(events, reading, reader)
            if not requests:
                raise StreamNBError(f"{ids or events} names no event")
            run.of_events(requests, is_scoped=bool(reader.spec.scope))
    if unlike:
        raise StreamNBError(
            f"{unlike[0]} may hold the same events, but its `scope` differs, so it was left alone. "
            "Erase them there with --model, or drop it."
        )


@dataclass
class _Erasure:
    """Say what the models hold, ask, erase it, and say what is out of reach."""

    stores: list[Store]
    beyond: list[str]
    dry_run: bool
    yes: bool
    json: bool

    def of_scope(self, scope: str) -> None:
        stores = list(self._shares([scope]))
        with progress("Searching", None):
            holdings = [Holdings.read(store, scope) for store in stores]
        for held in holdings:
            self._tell(
                f"Of the scope {scope!r}, {held.model} holds {counted(held.events)}. Classes: "
                f"{held.classes:,}; remembered: {held.remembered:,}; waiting: {held.waiting:,}."
            )
        self._erase("Erase that whole scope?", [partial(erase_scope, s, scope) for s in stores])
        if self.json:
            print_json({"scope": scope} | self._report(holdings))
        if not any(held.found for held in holdings):
            raise StreamNBError(
                f"nothing was found of the scope {scope!r}. Unless it was erased before, check its "
                "spelling and case: `stream-nb classes` lists the scopes."
            )

    def of_events(self, requests: Sequence[Request], *, is_scoped: bool) -> None:
        ids, erasures = [request.id for request in requests], []
        shown = list(map(id_in_scope, ids)) if is_scoped else ids
        by_request: list[list[Traces]] = [[] for _ in requests]
        for store, places in self._shares(list(map(scope_name, ids))).items():
            theirs, name = [requests[place] for place in places], store.name
            with progress("Searching", None):
                found = find(store, theirs)
            for line in _holdings(name, [shown[place] for place in places], found.traces):
                self._tell(line)
            if unsought := found.without_entry + found.format_1:
                self.beyond.append(f"{counted(unsought)} in {name} that an id alone does not find")
            for place, held in zip(places, found.traces, strict=True):
                by_request[place].append(held)
            erasures.append(partial(erase, store, theirs))
        self._erase("Erase it?", erasures)

        doubts = []
        for id, name, traces in zip(ids, shown, by_request, strict=True):
            doubts += [(name, found) for found in traces if found.doubt][:1]
            if self.json:
                scope, own = unqualified(id)
                about = {"id": own, "scope": scope} if is_scoped else {"id": id}
                print_json(about | self._report(traces))
        if doubts:
            (first, doubted), others = doubts[0], [id for id, _ in doubts[1:]]
            also = f" Also in doubt: {some_of(others)}." if others else ""
            why = f"{doubted.model} {doubted.doubt}"
            raise StreamNBError(f"{first!r} may not be erased: {why}.{also}")

    def _shares(self, scopes: Sequence[str]) -> dict[Store, list[int]]:
        """Give each model the places of the scopes that it keeps. Each must be kept by some."""
        shares = {}
        for store in self.stores:
            shard = store.meta().spec.own_shard
            if places := [i for i, scope in enumerate(scopes) if not shard or shard.keeps(scope)]:
                shares[store] = places
        for place in sorted(set(range(len(scopes))).difference(*shares.values())):
            o.check_scope(self.stores[0], scopes[place])
        return shares

    def _erase(self, question: str, erasures: Sequence[Callable[[], None]]) -> None:
        if not self.dry_run:
            if not self.yes and sys.stdin.isatty():
                typer.confirm(question, abort=True, err=True)
            with progress("Erasing", None):
                for erasure in erasures:
                    erasure()
            self._tell("Erased what was found, and the change stream.")
        self._tell(f"Out of reach: {'; '.join(self.beyond + OUT_OF_REACH)}.")

    def _report(self, held: object) -> dict[str, object]:
        return {"dry_run": self.dry_run, "models": held, "out_of_reach": self.beyond + OUT_OF_REACH}

    def _tell(self, line: str) -> None:
        (warn if self.json else say)(line)


class _ScopedReader(EventReader):
    """Reads ids and events that may leave their scope to `--scope`."""

    def __init__(self, spec: Spec, given: str | None) -> None:
        super().__init__(spec.unsharded())
        self.given = given

    def typed(self, id: str, event: dict[str, Any] | None = None) -> str:
        if not id:
            raise StreamNBError("an id cannot be empty")
        scope = self.scope(event) if event else self.given
        if self.spec.scope and not scope:
            raise StreamNBError(f"each {self.spec.scope!r} has ids of its own, so give --scope too")
        id = qualified(scope, id)
        return self.id(self.id_parts(id)) or id


def _listed_ids(path: Path, reading: o.FileReading, reader: _ScopedReader) -> list[str]:
    """Read one id a line or, from a table or a file of events, the spec's id."""
    is_piped = str(path) == "-"
    with suppress(OSError, UnicodeError):  # If it is no table either, reading it as one says why.
        content = sys.stdin.buffer.read() if is_piped else path.read_bytes()
        text = content.decode(reading.options.encoding or detect_encoding(content))
        lines = [line.strip().rstrip(",;").strip() for line in re.split(r"[\r\n]+", text)]
        cells = list(filter(None, lines))
        first = set(re.split(r"[\t,;|\"{:]+", "".join(cells[:1]).casefold()))
        if first.isdisjoint(name.casefold() for name in reader.spec.id_paths):
            return [reader.typed(_unquoted(cell)) for cell in cells]
    if is_piped:
        raise StreamNBError("from standard input, --ids takes one id a line and no header")
    return [request.id for request in _events_in(path, reading, reader)]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell[0] == cell[-1] == '"' else cell


def _events_in(path: Path, reading: o.FileReading, reader: _ScopedReader) -> Iterator[Request]:
    """A bad row stops the command before it erases anything, so that none is overlooked."""
    for row in InputFile(path, reading, labelled=False).rows(reader.spec, lambda _: None):
        try:
            event = reader.claimed(row.event or {}, reader.given)
            id, problem = reader.id(event), row.problem or "it has no id"
        except BadEvent as error:
            id, problem = None, str(error)
        if not id:
            raise StreamNBError(f"{path}, line {row.line}: {problem}. Nothing was erased.")
        yield Request(id, event)


def _holdings(model: str, ids: Sequence[str], traces: Sequence[Traces]) -> Iterator[str]:
    """Say what a model holds of all the requests together."""
    is_one, holdings = len(ids) == 1, []
    if classes := dict.fromkeys(label for found in traces for label in found.counts):
        holdings.append(f"{'its' if is_one else 'their'} counts in {' and '.join(classes)}")
    for kind, what in HOLDINGS.items():
        if count := sum(getattr(found, kind) for found in traces):
            holdings.append(what if count == 1 else f"{what} (×{count:,})")
    if holdings:
        yield f"{model} holds {', '.join(holdings)}."
    unfound: dict[str, list[str]] = defaultdict(list)
    for id, found in zip(ids, traces, strict=True):
        if found.doubt and not found.unknown_content:
            unfound["cannot tell whether it learned"].append(id)
        elif not any(getattr(found, kind) for kind in HOLDINGS):
            unfound["holds nothing under"].append(id)
    for verdict, some in unfound.items():
        yield f"{model} {verdict} {'that id' if is_one else some_of(some)}."
    if others := sum(found.others for found in traces):
        yield f"Events in {model} with the same id and other content, which stay: {others:,}"
