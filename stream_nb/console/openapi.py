"""Describe the API, taking the schemas from the very types that it sends."""

from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import fields

from stream_nb import limits
from stream_nb.console.predictions import BATCH_EVENTS, BODY_BYTES
from stream_nb.console.refusal import Problem
from stream_nb.model.predictor import Prediction

Schema = dict[str, Any]

EVENT: Schema = {
    "type": "object",
    "description": "The fields that the model's spec names, and an optional id.",
    "examples": [{"id": "t-81", "text": "WIN a free prize"}],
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


def description(paths: Schema, *, needs_token: bool) -> Schema:
    """Complete the paths that FastAPI describes, which know nothing of msgspec's types."""
    (prediction, problem), schemas = msgspec.json.schema_components(
        [Prediction, Problem], ref_template="#/components/schemas/{name}"
    )
    always = [f.encode_name for f in fields(Prediction) if f.default is not msgspec.UNSET]
    schemas["Prediction"]["required"] = always
    event = {"$ref": "#/components/schemas/Event"}
    answers = {"200": ("A prediction, or an array in the events' order.", _one_or_many(prediction))}
    answers |= {status: (meaning, problem) for status, meaning in REFUSALS.items()}
    paths["/predict"]["post"] |= {
        "security": [{"token": []}] if needs_token else [],
        "requestBody": {"required": True, **_json(_one_or_many(event))},
        "responses": {
            status: {"description": meaning, **_json(schema)}
            for status, (meaning, schema) in answers.items()
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-nb", "version": version("stream-nb")},
        "paths": paths,
        "components": {
            "schemas": {"Event": EVENT, **schemas},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _one_or_many(schema: Schema) -> Schema:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": BATCH_EVENTS}]}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
