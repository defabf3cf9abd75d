"""Create a model, or settle which spec an existing one has."""

import logging

import msgspec

from stream_nb.errors import Conflict, NoModel
from stream_nb.spec import Spec, Wanted
from stream_nb.store.protocol import LEDGER, Store, Write, new_stamp
from stream_nb.store.replica import FORMAT, META, Replica

log = logging.getLogger(__name__)


def open_model(store: Store, wanted: Wanted) -> Replica:
    """Give the model, having stored the wanted spec if it differs from the model's.

    Once a model has learned something, only settings that leave counting alone can change.
    """
    while True:
        try:
            write = _change(store, store.replica(), wanted)
        except NoModel:
            meta = {"format": str(FORMAT), "spec": _text(wanted.fresh()), "epoch": new_stamp()}
            write = Write(expect={META: {"epoch": None}}, put={META: dict(meta)})
        if not write:
            return store.replica()
        try:
            store.write(write)
        except Conflict:
            continue  # Another process got there first.


def _change(store: Store, replica: Replica, wanted: Wanted) -> Write | None:
    is_blank = not replica.tables.classes and LEDGER not in store.tables()
    if is_blank and wanted.replacing(replica.spec).differences(replica.spec):
        return Write(
            expect={META: {"epoch": replica.epoch, "version": str(replica.version)}},
            put={META: {"spec": _text(wanted.replacing(replica.spec)), "epoch": new_stamp()}},
        )
    spec = wanted.over(replica.spec)
    if spec == replica.spec:
        return None
    log.info("storing the new settings; the counts stay as they are")
    return Write(expect={META: {"epoch": replica.epoch}}, put={META: {"spec": _text(spec)}})


def _text(spec: Spec) -> str:
    return msgspec.json.encode(spec.settings()).decode()
