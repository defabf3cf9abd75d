"""Describe the API, taking the schemas from the very types that it sends."""

from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import fields

from stream_nb import limits
from stream_nb.console.predictions import BATCH_EVENTS, BODY_BYTES, Options
from stream_nb.console.refusal import Problem
from stream_nb.model.predictor import Prediction

Schema = dict[str, Any]

EVENT: Schema = {
    "type": "object",
    "description": "The fields that the model's spec names, and an optional id.",
    "examples": [{"id": "t-81", "text": "WIN a free prize"}],
}
HEALTH: Schema = {
    "operationId": "health",
    "summary": "Answer `ok` while the server follows its model, even if the store is away.",
    "responses": {
        "200": {"description": "`ok`", "content": {"text/plain": {"schema": {"type": "string"}}}}
    },
}
REFUSALS = {
    "400": "The body is not a JSON object or an array of them.",
    "401": "The access token is missing or wrong.",
    "403": "The Host header is not a loopback name, or another site's page made the request.",
    "413": f"The body is over {BODY_BYTES:,} bytes or {BATCH_EVENTS:,} events, "
    f"or an event is past a limit, such as {limits.EVENT_BYTES:,} bytes.",
    "422": "An event does not fit the model's fields, or an option is invalid.",
    "503": "The model cannot be used, as when it counts differently from the server's spec.",
}


def description(*, needs_token: bool) -> Schema:
    (prediction, problem, _), schemas = msgspec.json.schema_components(
        [Prediction, Problem, Options], ref_template="#/components/schemas/{name}"
    )
    always = [f.encode_name for f in fields(Prediction) if f.default is not msgspec.UNSET]
    schemas["Prediction"]["required"] = always
    options = schemas.pop("Options")["properties"]
    answers = {"200": ("A prediction, or an array in the events' order.", _one_or_many(prediction))}
    answers |= {status: (meaning, problem) for status, meaning in REFUSALS.items()}
    predict = {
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
        "paths": {"/predict": {"post": predict}, "/healthz": {"get": HEALTH}},
        "components": {
            "schemas": {"Event": EVENT, **schemas},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _one_or_many(schema: Schema) -> Schema:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": BATCH_EVENTS}]}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
