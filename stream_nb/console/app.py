"""The routes. Those under `/api` serve the page, and may change with it."""

from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from stream_nb import limits
from stream_nb.api.live_model import LiveModel
from stream_nb.console import openapi, predictions
from stream_nb.console.access import Access
from stream_nb.console.glossary import Glossary
from stream_nb.console.guard import guard, json, limited_body
from stream_nb.console.trial import Trial
from stream_nb.console.watch import Watch
from stream_nb.errors import NoModel

STATIC = Path(__file__).with_name("static")
QUICK_BYTES = 16_000  # A body this small is answered in less time than a thread would take.

Body = Annotated[bytes, Depends(limited_body)]
Top = Annotated[int, Query(ge=1, le=limits.CLASSES, description="How many classes to list.")]
Explain = Annotated[bool, Query(description="List the features behind each prediction.")]
Token = Annotated[str, Query(max_length=2 * limits.TOKEN_LENGTH + 1)]  # a pair at its longest


def create_app(model: LiveModel, watch: Watch, access: Access) -> FastAPI:
    """Routes that may take long are plain functions, which FastAPI runs in threads."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    guard(app, access)
    glossary = Glossary(model)

    @app.post("/predict", operation_id="predict")
    async def predict(request: Request, top: Top = 5, explain: Explain = False) -> Response:
        """Classify one event, or an array of them, all with one version of the model."""
        body = await limited_body(request)
        answer = partial(predictions.predict, model, body, top=top, explain=explain)
        return json(answer() if len(body) <= QUICK_BYTES else await run_in_threadpool(answer))

    @app.get("/healthz", operation_id="health", response_class=PlainTextResponse)
    def health() -> str:
        """Answer `ok` while the server follows its model, even if the store is away."""
        with model.held():
            return "ok\n"

    described = openapi.description(app.openapi()["paths"], needs_token=access.token is not None)

    @app.get("/openapi.json")
    async def description() -> Response:
        return json(described)

    @app.get("/api/status")
    async def status() -> Response:
        return json(watch.status())

    @app.post("/api/trial")
    def trial(body: Body) -> Response:
        with model.held() as predictor:
            if predictor.absent:
                raise NoModel(predictor.absent)
            return json(Trial.of(predictor, body))

    @app.get("/api/highlights")
    def highlights() -> Response:
        return json(glossary.highlights())

    @app.get("/api/counts")
    def counts(token: Token) -> Response:
        return json(glossary.look_up(token))

    @app.get("/")
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    return app
