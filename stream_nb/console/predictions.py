"""`POST /predict`, the public API: a request's bytes in, the scorers' predictions out.

Its OpenAPI description takes the schemas from the very types that are sent.
"""

import math
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import fields

from stream_nb import limits
from stream_nb.api.model import LiveModel
from stream_nb.batching import MOST_LISTED, most_predictions
from stream_nb.console import fence
from stream_nb.console.guard import BODY_BYTES, Problem, Refusal
from stream_nb.errors import BadEvent, Reason
from stream_nb.model.events import EventReader, Events
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.serde.codecs import decode, encode_json
from stream_nb.serde.encoder import as_json_array

BATCH_EVENTS = 1000
TRUE, FALSE = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")

T = TypeVar("T")
R = TypeVar("R")

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_flat = msgspec.json.Decoder(
    Annotated[list[dict[str, str | int | float | bool | None]], Meta(max_length=BATCH_EVENTS)]
).decode
EVENT = {
    "type": "object",
    "description": "The fields that the model's spec names, any scope, and an optional id.",
    "examples": [{"id": "t-81", "text": "WIN a free prize"}],
}
HEALTH = {
    "operationId": "health",
    "summary": "Answer `ok` while the server follows its model, even if the store is away.",
    "responses": {
        "200": {"description": "`ok`", "content": {"text/plain": {"schema": {"type": "string"}}}}
    },
}
REFUSALS = {
    "400": "The body is not a JSON object or an array of them.",
    "401": "The access token is missing or wrong.",
    "403": "The Host header is not a loopback name, another site's page made the request, "
    "or the server keeps to one scope and an event names another.",
    "413": f"The body is over {BODY_BYTES:,} bytes or {BATCH_EVENTS:,} events, "
    f"the answer would list over {MOST_LISTED:,} classes in all, "
    f"or an event is past a limit, such as {limits.EVENT_BYTES:,} bytes.",
    "422": "An event does not fit the model's fields, its scope is missing or another shard's, "
    "or an option is invalid.",
    "503": "The model cannot be used, as when it counts differently from the server's spec.",
}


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


def predict(model: LiveModel, body: bytes, options: Options, pinned: str | None) -> bytes:
    """Predict one event or an array of them, all from one version. One bad event refuses all."""
    body = body.removeprefix(BOM_UTF8)
    is_batch = body.lstrip().startswith(b"[")
    data = _decoded(body) if is_batch else [decode(body)]
    with fence.held(model, pinned) if pinned else model.held() as predictor:
        reader = EventReader(predictor.spec)
        if predictor.absent and model.store_answers:  # There is a model, but a bad one.
            raise Refusal(503, predictor.absent)
        if pinned:
            data = _each(lambda event: reader.claimed(event, pinned), data, is_batch)
        if predictor.absent:  # Its fields are not known yet.
            scopes = _each(reader.scope, data, is_batch) if predictor.spec.scope else ()
            events = Events(_each(reader.id, data, is_batch), [], scopes)
        else:
            events = _read(reader, data) if is_batch else Events.of([reader.event(data[0])])
        if len(data) > (most := most_predictions(options.top, _listed(predictor, events, options))):
            message = f"with this `top`, a batch may have at most {most:,} events"
            raise Refusal(413, message, Reason.TOO_LARGE)
        made = predictor.predict_columns(events, top=options.top, explain=options.explain)
    return as_json_array(made) if is_batch else encode_json(made.rows()[0])


def _listed(predictor: Predictor, events: Events, options: Options) -> int:
    """Count the classes that a prediction may list. Scopes have their own, so take the mean."""
    tables = predictor.tables
    if not events.scopes:
        return len(tables.labels)
    classes = tables.widths[tables.scope_numbers(events.scopes)]
    return math.ceil(float(classes.clip(max=options.top).mean()))


def _read(reader: EventReader, data: list[dict[str, Any]]) -> Events:
    try:
        return reader.events(data)
    except BadEvent:
        return Events.of(_each(reader.event, data))


def _each(read: Callable[[T], R], items: Iterable[T], is_batch: bool = True) -> list[R]:
    done: list[R] = []
    try:
        done.extend(map(read, items))
    except BadEvent as bad:
        raise Refusal.of(bad, len(done) if is_batch else None) from None
    return done


def _decoded(batch: bytes) -> list[dict[str, Any]]:
    """A small batch of flat events, which is the usual kind, needs no check of each event."""
    with suppress(msgspec.DecodeError, ValueError):
        if len(batch) <= limits.EVENT_BYTES:
            return list(_decode_flat(batch))
    try:
        events = _split(batch)
    except RecursionError:
        raise Refusal(413, "the batch is nested too deep", Reason.TOO_LARGE) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Refusal(400, f"the batch cannot be decoded: {error}", Reason.UNDECODABLE) from None
    if len(events) > BATCH_EVENTS:
        message = f"the batch has {len(events):,} events; the limit is {BATCH_EVENTS:,}"
        raise Refusal(413, message, Reason.TOO_LARGE)
    return _each(decode, map(bytes, events))


def openapi(*, needs_token: bool) -> dict[str, Any]:
    (prediction, problem, _), schemas = msgspec.json.schema_components(
        [Prediction, Problem, Options], ref_template="#/components/schemas/{name}"
    )
    always = [f.encode_name for f in fields(Prediction) if f.default is not msgspec.UNSET]
    schemas["Prediction"]["required"] = always
    options = schemas.pop("Options")["properties"]
    answers = {"200": ("A prediction, or an array in the events' order.", _one_or_many(prediction))}
    answers |= {status: (meaning, problem) for status, meaning in REFUSALS.items()}
    operation = {
        "operationId": "predict",
        "summary": "Classify one event, or an array of them, all with one version of the model.",
        "security": [{"token": []}] if needs_token else [],
        "parameters": [
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in options.items()
        ],
        "requestBody": {
            "required": True,
            **_json(_one_or_many({"$ref": "#/components/schemas/Event"})),
        },
        "responses": {
            status: {"description": meaning, **_json(schema)}
            for status, (meaning, schema) in answers.items()
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-nb", "version": version("stream-nb")},
        "paths": {"/predict": {"post": operation}, "/healthz": {"get": HEALTH}},
        "components": {
            "schemas": {"Event": EVENT, **schemas},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _one_or_many(schema: dict[str, Any]) -> dict[str, Any]:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": BATCH_EVENTS}]}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
