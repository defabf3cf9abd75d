"""Answer `POST /predict`: a request's bytes in, the scorers' predictions out."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from stream_nb.api.live_model import LiveModel
from stream_nb.console.refusal import Refusal
from stream_nb.errors import BadEvent, Reason
from stream_nb.model.events import EventReader
from stream_nb.model.predictor import Prediction
from stream_nb.serde.codecs import decode

BODY_BYTES = 4_000_000
BATCH_EVENTS = 1000

T = TypeVar("T")
R = TypeVar("R")

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def predict(
    model: LiveModel, body: bytes, *, top: int, explain: bool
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
    with model.held() as predictor:
        reader = EventReader(predictor.spec)
        if predictor.absent and model.follower.store_answers:  # There is a model, but a bad one.
            raise Refusal(503, predictor.absent)
        if predictor.absent:  # Its fields are not known yet.
            made = [predictor.abstain(id, predictor.absent) for id in each(reader.id, events)]
        else:
            made = predictor.predict(each(reader.event, events), top=top, explain=explain)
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
