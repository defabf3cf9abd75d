"""Answer `POST /predict`: a request's bytes in, the scorers' predictions out."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from stream_nb.console.refusal import Refusal
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.events import EventReader
from stream_nb.model.predictor import Prediction
from stream_nb.serde.codecs import decode
from stream_nb.spec import Overrides
from stream_nb.workers.follower import Follower

BODY_BYTES = 4_000_000
BATCH_EVENTS = 1000

T = TypeVar("T")
R = TypeVar("R")

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def predict(
    follower: Follower, overrides: Overrides, body: bytes, *, top: int, explain: bool
) -> Prediction | list[Prediction]:
    """Predict one event or an array of them, all from one version. One bad event refuses all."""
    body = body.removeprefix(BOM_UTF8)
    is_batch = body.lstrip().startswith(b"[")

    def each(read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        done: list[R] = []
        try:
            for item in items:
                done.append(read(item))
        except BadEvent as bad:
            raise Refusal.of(bad, len(done) if is_batch else None) from None
        return done

    events = each(decode, _events_of(body) if is_batch else [body])
    with follower.predictor() as predictor:
        if predictor:
            read = each(EventReader(predictor.spec).event, events)
            made = predictor.predict(read, top=top, explain=explain)
        else:
            name, reason = follower.store.name, follower.problem or "there is no model yet"
            made = [
                Prediction(id, None, None, False, {}, 0, name, 0, reason=reason)
                for id in each(EventReader(overrides.fresh()).id, events)
            ]
    return made if is_batch else made[0]


def _events_of(batch: bytes) -> list[bytes]:
    try:
        events = _split(batch)
    except RecursionError:
        raise Refusal(413, "the batch is nested too deep", Reason.TOO_LARGE) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Refusal(400, f"the batch cannot be decoded: {error}", Reason.UNDECODABLE) from None
    if len(events) > BATCH_EVENTS:
        message = f"the batch has {len(events):,} events; the limit is {BATCH_EVENTS:,}"
        raise Refusal(413, message, Reason.TOO_LARGE)
    return list(map(bytes, events))
