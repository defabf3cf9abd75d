"""Create a model, or settle which spec an existing one has."""

import logging
from contextlib import suppress

import msgspec

from stream_nb.errors import Conflict, NoModel
from stream_nb.spec import Overrides, Spec
from stream_nb.spelling import check_prior
from stream_nb.store.protocol import (
    LEDGER,
    OFFSETS,
    WAITING,
    Store,
    Values,
    Write,
    new_stamp,
    read_all,
)
from stream_nb.store.replica import FORMAT, META, Replica

log = logging.getLogger(__name__)

UNCLAIMED = "unclaimed"  # in `meta`: the epoch of a new model, until a Kafka learner starts on it


def open_model(store: Store, overrides: Overrides) -> Replica:
    """Give the model, having stored the spec that was asked for if it differs from the model's.

    Once a model has learned something, only settings that leave counting alone can change.
    """
    while True:
        try:
            replica = store.replica()
        except NoModel:
            with suppress(Conflict):  # Another process got there first.
                store.write(_creation(overrides.fresh()))
                return store.replica()
            continue
        stored = replica.spec
        is_blank = not replica.tables.classes and LEDGER not in store.tables()
        if is_blank and (spec := overrides.replacing(stored)).differences(stored):
            write = _fresh_start(store, replica, spec)
        elif (spec := overrides.over(stored)) != stored:
            if spec.prior != stored.prior:
                check_prior(spec.prior, replica.tables.classes)
            write = Write({META: {"epoch": replica.epoch}}, put={META: {"spec": _text(spec)}})
        else:
            return replica
        with suppress(Conflict):
            store.write(write)
            _log_changes(stored, spec)
            return store.replica()


def _creation(spec: Spec) -> Write:
    epoch = new_stamp()
    meta = {"format": str(FORMAT), "spec": _text(spec), "epoch": epoch, UNCLAIMED: epoch}
    meta["lineage"] = epoch  # Unlike the epoch, it stays the same through an import.
    return Write(expect={META: {"epoch": None}}, put={META: dict(meta)})


def _fresh_start(store: Store, replica: Replica, spec: Spec) -> Write:
    """Replace a blank model's spec, and go back for the records that the old one passed over."""
    expect: Values = {META: {"epoch": replica.epoch, "version": str(replica.version)}}
    put: Values = {table: dict.fromkeys(read_all(store, table)) for table in (OFFSETS, WAITING)}
    put[META] = {"spec": _text(spec), "epoch": new_stamp(), "lineage": new_stamp()}
    put[META]["caught_up"] = None
    return Write(expect, put=put)


def _log_changes(stored: Spec, spec: Spec) -> None:
    old, new = stored.settings(), spec.settings()
    for key in old | new:
        if (before := old.get(key, "absent")) != (after := new.get(key, "absent")):
            log.info("changed the stored `%s` from %s to %s", key, before, after)


def _text(spec: Spec) -> str:
    return msgspec.json.encode(spec.settings()).decode()
