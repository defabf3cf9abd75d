"""`serve` and `label`: the console, on a stored model or on a file."""

import logging
import os
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_nb.api.model import LiveModel
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import say, start_logging
from stream_nb.errors import StreamNBError, the_extra
from stream_nb.learning.local import LocalModel
from stream_nb.spelling import counted
from stream_nb.store.modelfile import writer_lock

if TYPE_CHECKING:
    from stream_nb.console.guard import Access

log = logging.getLogger(__name__)

Port = Annotated[int, o.option("port", "The port; 0 takes a free one.", min=0, max=65535)]
Host = Annotated[str, o.option("host", "The address. Any but loopback needs an access token.")]
TokenFile = Annotated[Path | None, o.option("access-token-file", "A file with the access token.")]
ReviewTopic = Annotated[
    str | None, o.option("review-topic", "List the events that scorers send here.", "Teaching")
]
LabelsTopic = Annotated[
    str | None, o.option("labels-topic", "Let people send labels here, for learners.", "Teaching")
]
Output = Annotated[
    Path | None, o.option("output", "The file of labels. Default: `NAME.labels.jsonl`, here.")
]
ScorerMetrics = Annotated[
    list[str] | None,
    o.option("scorer-metrics", "HOST:PORT of a scorer's metrics, to show drift; repeat for more."),
]


def serve(
    port: Port = 8000,
    host: Host = "127.0.0.1",
    access_token_file: TokenFile = None,
    review_topic: ReviewTopic = None,
    labels_topic: LabelsTopic = None,
    scorer_metrics: ScorerMetrics = None,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    scope: o.Scope = None,
    *,
    overrides: o.SpecOptions,
    kafka: o.KafkaOptions,
) -> None:
    """Serve a live console and `POST /predict`.

    The access token comes from `--access-token-file`, or else `STREAM_NB_ACCESS_TOKEN`. Without
    `--labels-topic`, it writes nothing. With `--scope`, it shows and teaches no other tenant.
    """
    if scope and scorer_metrics:
        raise typer.BadParameter("they are of all tenants at once", param_hint="--scorer-metrics")
    access = _access(host, access_token_file)
    from stream_nb.console.app import create_app, listen, run, url_of
    from stream_nb.console.channel import Topics
    from stream_nb.console.drift import DriftPoller
    from stream_nb.console.status import StatusPoller
    from stream_nb.console.teaching import Teaching

    start_logging()
    with (
        listen(host, port) as listener,
        kafka.connect() as brokers,
        closing(LiveModel(store, model, overrides)) as live,
        closing(StatusPoller(live, brokers.ends)) as poller,
        ExitStack() as held,
    ):
        with live.held() as predictor:
            if not predictor.absent:
                predictor.spec.check_scope(scope)
        teaching = scorers = None
        if review_topic or labels_topic:
            topics = held.enter_context(closing(Topics(brokers, review_topic, labels_topic)))
            teaching = held.enter_context(closing(Teaching(live, topics, scope)))
        if scorer_metrics:
            scorers = DriftPoller(scorer_metrics, lambda: (model, live.store.name))
            held.callback(scorers.close)
        with live.held() as predictor:
            predictor.warm_up(explain=True)
        app = create_app(live, poller, access, teaching, scorers, scope)
        log.info("serving %s at %s", live.store.name, url_of(listener))
        run(app, listener)


def label(
    file: o.File,
    output: Output = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    access_token_file: TokenFile = None,
    scope: o.Scope = None,
    *,
    overrides: o.SpecOptions,
    reading: o.FileInput,
) -> None:
    """Label a file's events in the browser, with no servers and no model to begin with.

    A model learns each answer, and asks next what would teach it most. Answers are saved as they
    are given, in a file that `train` reads. The same command goes on where you stopped.
    """
    access = _access(host, access_token_file)
    from stream_nb.console.app import create_app, listen, run, url_of
    from stream_nb.console.label_file import LabelFile
    from stream_nb.console.status import StatusPoller
    from stream_nb.console.teaching import Teaching

    start_logging()
    rows = InputFile(file, reading, labelled=False)
    output = output or Path(f"{file.name.partition('.')[0].strip('-') or 'events'}.labels.jsonl")
    if output.suffix != ".jsonl" or output.resolve() == file.resolve():
        raise typer.BadParameter("name another file, ending in .jsonl", param_hint="--output")
    with listen(host, port) as listener, ExitStack() as held:
        held.callback(writer_lock(output).release)
        learner = LocalModel(overrides)
        learner.reader.spec.check_scope(scope)
        labels = LabelFile(learner, rows.name, output)
        labels.load(rows.read(learner.reader.spec, labels.read, doing="Reading"), scope)
        live = held.enter_context(closing(LiveModel(learner.store, o.MODEL)))
        poller = held.enter_context(closing(StatusPoller(live, lambda _: {})))
        teaching = held.enter_context(closing(Teaching(live, labels, scope)))
        log.info("serving %s at %s", rows.name, url_of(listener))
        run(create_app(live, poller, access, teaching, pinned=scope), listener)
    if labels.lines:
        say(f"{output} holds {counted(len(labels.lines), 'label')}, for `stream-nb train`.")


def _access(host: str, token_file: Path | None) -> "Access":
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise StreamNBError(f"the console needs {the_extra('serve')}")
    from stream_nb.console.guard import TOKEN_VARIABLE, Access

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    return Access(host, _read_token(token_file) if token_file else token)


def _read_token(path: Path) -> str:
    try:
        token = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StreamNBError(f"cannot read the access token from {path}: {error.strerror}") from None
    if not token:
        raise StreamNBError(f"{path} holds no access token")
    return token
