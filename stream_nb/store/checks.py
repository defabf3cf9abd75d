"""Check what was stored before it is believed. Each `ValueError` starts with a table's name."""

from collections.abc import Iterable, Iterator, Mapping

from stream_nb.errors import StreamNBError
from stream_nb.model.tables import Tables
from stream_nb.store.changes import Changes, merge
from stream_nb.store.replica import stored_spec
from stream_nb.store.retention import TIME_DIGITS
from stream_nb.store.schema import FORMAT, META, REMEMBERED, holds_counts

META_NUMBERS = ("version", "feed", "round", "pruned", "horizon", "seen")
RESERVED = {META, "tables", "sizes", "changes", "journal", "lease", "absent", "dropped", "alias"}


def check_format(found: object) -> None:
    if found not in [str(format) for format in range(1, FORMAT + 1)]:
        raise StreamNBError(
            f"the model is stored in format {found!r}, and this stream-nb reads formats up to "
            f"{FORMAT}; if a newer stream-nb wrote it, upgrade"
        )


def check_meta(meta: Mapping[str, str]) -> None:
    for name in ("spec", "epoch", "version"):
        if name not in meta:
            raise ValueError(f"{META} has lost its {name}")
    for name in META_NUMBERS:
        if not meta.get(name, "0").isdecimal():
            raise ValueError(f'{META} holds something other than a count under "{name}"')
    check_format(meta.get("format"))


def check_tables(tables: Tables, names: Iterable[str]) -> None:
    for table in names:
        if not tables.holds(table):
            raise ValueError(f"{table} is not a table of this model")


def checked(pages: Iterable[Changes]) -> Iterator[Changes]:
    """Refuse an export that could not be opened, before it replaces a model that can."""
    meta: dict[str, str] = {}
    blank = None
    for page in pages:
        merge(meta, page.meta)
        check_meta(meta)
        spec = stored_spec(meta["spec"])
        blank = blank or Tables(spec)
        check_tables(blank, page.counts.keys if page.counts else ())
        for table in [*page.cleared, *page.tables]:
            if table in RESERVED or holds_counts(table) or table.endswith(":by-age"):
                raise ValueError(f"{table} is not a table of this model")
        for name, value in page.tables.get(REMEMBERED, {}).items():
            if not (name.decode() and (value or b"").decode()[:TIME_DIGITS].isdecimal()):
                raise ValueError(f"{REMEMBERED} holds an entry with no time")
        yield page
    check_meta(meta)
