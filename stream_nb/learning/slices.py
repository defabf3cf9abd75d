"""Each slice of a window keeps what its events added, so expiring it is one more delta."""

from collections.abc import Mapping

from stream_nb.store.cells import PER_FEATURE, Cells, Delta
from stream_nb.store.protocol import Store, Write, damaged, new_stamp, read_all
from stream_nb.store.replica import META

SLICES = "slices"  # lists those that hold anything
STEPS = 20  # of expiry between two batches


def held(store: Store) -> list[int]:
    try:
        return sorted(map(int, read_all(store, SLICES)))
    except ValueError:
        raise damaged(SLICES) from None


def note(store: Store, added: Mapping[int, Cells], write: Write) -> None:
    """Make a write keep, under each slice, what it adds there."""
    for slice, cells in added.items():
        for table, amounts in cells.items():
            part = "features" if table.startswith(PER_FEATURE) else "totals"
            named = {_name(table, name): amount for name, amount in amounts.items()}
            write.add.add(f"{SLICES}:{slice}:{part}", named)
    listed = store.read({SLICES: list(map(str, added))})[SLICES]
    if None in listed.values():
        write.put[SLICES] = dict.fromkeys(listed, "1")
        write.put.setdefault(META, {})["slices"] = new_stamp()


def forget(store: Store, cells: Cells, write: Write) -> None:
    """Make a write delete these cells from every slice, and fail if another slice has opened."""
    write.expect[META] |= store.read({META: ["slices"]})[META]
    deleted = dict.fromkeys(_name(table, name) for table in cells for name in cells[table])
    for slice in held(store):
        write.put[f"{SLICES}:{slice}:features"] = deleted


def expire(store: Store, epoch: str, horizon: int) -> bool:
    """Subtract some pages of the slices behind the horizon. Tell whether all are gone."""

    def subtraction(table: str, page: dict[str, str]) -> Write:
        return Write(
            expect={META: {"epoch": epoch, "horizon": str(horizon)}, table: dict(page)},
            add=Delta(cells=_negated(table, page)),
            put={table: dict.fromkeys(page)},
            round=int(store.read({META: ["round"]})[META]["round"] or 0),
            frees=True,
        )

    steps = STEPS
    for slice in (slice for slice in held(store) if slice < horizon):
        features, totals = f"{SLICES}:{slice}:features", f"{SLICES}:{slice}:totals"
        for page in store.scan(features):
            if (steps := steps - 1) < 0:
                return False
            store.write(subtraction(features, page))
        # A number of events and its Gaussian sums make sense only together, so they go at once.
        last = subtraction(totals, read_all(store, totals))
        last.put[SLICES] = {str(slice): None}
        store.write(last)
    return True


def _name(table: str, name: str) -> str:
    return f"{len(table)} {table} {name}"


def _negated(table: str, page: Mapping[str, str]) -> Cells:
    cells: Cells = {}
    for name, count in page.items():
        length, _, rest = name.partition(" ")
        if not (length.isdecimal() and count.isdecimal()):
            raise damaged(table)
        cells.setdefault(rest[: int(length)], {})[rest[int(length) + 1 :]] = -int(count)
    return cells
