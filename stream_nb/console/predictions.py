"""Answer `POST /predict`: a request's bytes in, the scorers' predictions out."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct

from stream_nb import limits
from stream_nb.api.live_model import LiveModel
from stream_nb.console.refusal import Refusal
from stream_nb.errors import BadEvent, Reason
from stream_nb.model.events import EventReader
from stream_nb.model.predictor import Prediction
from stream_nb.serde.codecs import decode
from stream_nb.serde.formats.json import decode_batch

BODY_BYTES = 4_000_000
BATCH_EVENTS = 1000
TRUE, FALSE = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")

T = TypeVar("T")
R = TypeVar("R")

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Options(Struct, frozen=True):
    top: Annotated[int, Meta(ge=1, le=limits.CLASSES, description="How many classes to list.")] = 5
    explain: Annotated[bool, Meta(description="List the features behind each prediction.")] = False


@lru_cache(maxsize=64)
def options_of(query: bytes) -> Options:
    given: dict[str, Any] = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    if (explain := given.get("explain", "").lower()) in TRUE + FALSE:
        given["explain"] = explain in TRUE
    try:
        return msgspec.convert(given, Options, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(422, str(error).replace("$.", "")) from None


def predict(model: LiveModel, body: bytes, options: Options) -> Prediction | list[Prediction]:
    """Predict one event or an array of them, all from one version. One bad event refuses all."""
    body = body.removeprefix(BOM_UTF8)
    is_batch = body.lstrip().startswith(b"[")
    events = _decoded(body) if is_batch else [decode(body)]
    with model.held() as predictor:
        reader = EventReader(predictor.spec)
        if predictor.absent and model.follower.store_answers:  # There is a model, but a bad one.
            raise Refusal(503, predictor.absent)
        if predictor.absent:  # Its fields are not known yet.
            ids = _each(reader.id, events, is_batch)
            made = [predictor.abstain(id, predictor.absent) for id in ids]
        else:
            read = _each(reader.event, events, is_batch)
            made = predictor.predict(read, top=options.top, explain=options.explain)
    return made if is_batch else made[0]


def _each(read: Callable[[T], R], items: Iterable[T], is_batch: bool = True) -> list[R]:
    done: list[R] = []
    try:
        done.extend(map(read, items))
    except BadEvent as bad:
        raise Refusal.of(bad, len(done) if is_batch else None) from None
    return done


def _decoded(batch: bytes) -> list[dict[str, Any]]:
    try:
        events = _split(batch)
    except RecursionError:
        raise Refusal(413, "the batch is nested too deep", Reason.TOO_LARGE) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Refusal(400, f"the batch cannot be decoded: {error}", Reason.UNDECODABLE) from None
    if len(events) > BATCH_EVENTS:
        message = f"the batch has {len(events):,} events; the limit is {BATCH_EVENTS:,}"
        raise Refusal(413, message, Reason.TOO_LARGE)
    values = list(map(bytes, events))
    return (len(batch) <= limits.EVENT_BYTES and decode_batch(values)) or _each(decode, values)
