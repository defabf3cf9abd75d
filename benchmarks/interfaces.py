"""What each feature costs through each interface, for one event and in bulk."""

import http.client
import random
from contextlib import ExitStack, closing, suppress
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from msgspec.json import encode
from typer.testing import CliRunner

from benchmarks.data import Dataset, Unrepeated, labels_of, scratch, written
from benchmarks.learning import learner
from benchmarks.race import CLOCK_TICK, race
from benchmarks.results import Figure, Run
from benchmarks.rig import cpu_seconds, spec_option
from benchmarks.scoring import score_command, scorer
from benchmarks.timing import timed
from deploy.local.ports import HOST, free_port
from stream_nb import Classifier
from stream_nb.analysis.proposal import propose
from stream_nb.cli import application

PREDICTING, LEARNING = "Predicting, CPU µs an event", "Learning, CPU µs an event"
COMMANDS = "Whole commands on clinc150, CPU-seconds"
ENCODER = "Xenova/all-MiniLM-L6-v2"
IN_A_REQUEST = 200


class Feature(NamedTuple):
    name: str
    data: Dataset
    spec: dict | None = None
    events: int = 10_000  # in a bulk run
    explains: bool = False


def interfaces(bench):
    with bench.rig() as rig:
        for feature in _features(bench):
            size = min(max(bench.effort.size(feature.events), 100), len(feature.data.train))
            data = feature.data.cut(size)
            feature, model = feature._replace(data=data, spec=feature.spec or {}), rig.name()
            costs = [*_library(feature), *_command_line(rig, feature, model)]
            for table, column, run in [*costs, *_servers(rig, feature, model)]:
                if table == PREDICTING or not feature.explains:
                    yield Figure(table, feature.name, column, run.cpu_seconds / run.events * 1e6)
        file, python = bench.dataset("clinc150").training_file, rig.stream_nb("", "")[:3]
        for name, *arguments in ["--help"], ["init", file], ["evaluate", file], ["tune", file]:
            yield Figure(COMMANDS, f"`{name}`", "stream_nb", rig.run([*python, name, *arguments]))
        if not bench.effort.is_quick:
            first = ["env", f"NUMBA_CACHE_DIR={scratch()}", *rig.stream_nb("train", "first", file)]
            yield Figure(COMMANDS, "`train`, with nothing compiled", "stream_nb", rig.run(first))


def _features(bench):
    short, table = bench.dataset("clinc150"), bench.dataset("adult")
    columns = {"fields": propose(table.train[:5000]).settings["fields"]}
    yield Feature("Short texts: clinc150", short)
    yield Feature("with `--explain`", short, events=4000, explains=True)
    yield Feature("with `nbsvm`", short, {"variant": "nbsvm"}, 4000)
    yield Feature("with `rich`", short, {"fields": {"text": {"type": "text", "rich": True}}}, 4000)
    embedded = {"fields": {"text": {"type": "text", "embed": ENCODER}}}
    yield Feature("with `embed`", Unrepeated(short.name, short.train, 600), embedded, 600)
    yield _vectors(bench.effort.size(4000))
    yield Feature("Long texts: 20news", bench.dataset("20news"), events=1000)
    yield Feature("A table: adult", table, columns)
    yield Feature("with `crosses`", table, columns | {"crosses": True})
    yield _wide(bench.effort.size(1000))


def _vectors(events):
    """Made-up embeddings, in as many classes as banking77 has."""
    draw = np.random.default_rng(0)
    labels = np.arange(max(events, 100)) % 77
    vectors = draw.normal(size=(77, 384))[labels] + draw.normal(0, 4, (len(labels), 384))
    pairs = zip((vectors / 80).round(6).tolist(), labels, strict=True)
    rows = [{"v": vector, "label": f"class-{label}"} for vector, label in pairs]
    fields = {"v": {"type": "vector", "size": 384}}
    return Feature(
        "A `vector` of 384", Dataset("vectors", rows, rows), {"fields": fields}, len(rows)
    )


def _wide(events):
    """Made-up rows of 100 numbers and 100 categories."""
    pick = random.Random(0)

    def row(label):
        numbers = {f"n{i}": round(pick.gauss(label * (i % 3) / 9, 1), 3) for i in range(100)}
        names = {f"c{i}": f"v{pick.randrange(8 + label)}" for i in range(100)}
        return numbers | names | {"label": f"class-{label}"}

    rows = [row(place % 5) for place in range(max(events, 100))]
    fields = {name: "number" if name[0] == "n" else "category" for name in list(rows[0])[:-1]}
    return Feature("200 fields", Dataset("wide", rows, rows), {"fields": fields}, len(rows))


def _questions(feature):
    rows = islice(cycle(feature.data.test), len(feature.data.train))
    return [{name: value for name, value in row.items() if name != "label"} for row in rows]


def _library(feature):
    training, questions, model = feature.data.train, _questions(feature), Classifier(**feature.spec)
    few = len(training) // 20
    bulk, singles = training[:-few], training[-few:]

    def learn_singly():
        for row in singles[:-1]:
            model.learn_one(row, row["label"])
        model.learn_many(singles[-1:], labels_of(singles[-1:]))  # Nothing is left waiting.

    yield (
        LEARNING,
        "`learn_many`",
        timed(lambda: model.learn_many(bulk, labels_of(bulk)), len(bulk))[0],
    )
    yield LEARNING, "`learn_one`", timed(learn_singly, few)[0]
    model.predictions(questions[:1])  # which fits its weights
    one = model.explain if feature.explains else model.predict_one
    yield PREDICTING, "Library, one", timed(lambda: list(map(one, questions[:few])), few)[0]
    if not feature.explains:
        many = timed(lambda: model.predict_many(questions), len(questions))[0]
        yield PREDICTING, "Library, many", many


def _command_line(rig, feature, model):
    """The commands run in this process, so Python's start is left out. `train` includes its fit."""

    def run(*arguments):
        command = [*map(str, arguments), "--model", model, "--store", rig.url]
        app = application(command[0])
        events, redis = len(feature.data.train), cpu_seconds([rig.redis_process])
        run, result = timed(
            lambda: CliRunner().invoke(app, command, catch_exceptions=False), events
        )
        if result.exit_code:
            raise RuntimeError(f"{command} failed:\n{result.output}")
        return run._replace(cpu_seconds=run.cpu_seconds + cpu_seconds([rig.redis_process]) - redis)

    yield LEARNING, "`train`", run("train", feature.data.training_file, *spec_option(feature.spec))
    for column, *options in ["`predict --file`"], ["with `--json`", "--json"]:
        options += "--file", written(_questions(feature)), *["--explain"] * feature.explains
        yield PREDICTING, column, run("predict", *options)


def _servers(rig, feature, model):
    data, port = feature.data, free_port()
    command = score_command(rig, model, *["--explain"] * feature.explains)
    workers = {PREDICTING: scorer(rig, "", command, data.records(labelled=False))}
    if not feature.explains:
        workers[LEARNING] = learner(rig, "", data, *spec_option(feature.spec))
    with ExitStack() as held:
        server = held.enter_context(rig.running(rig.stream_nb("serve", model, "--port", port)))
        race(rig, list(workers.values()), data.event_bytes, turns=1)
        connection = held.enter_context(closing(http.client.HTTPConnection(HOST, port)))
        rig.until(lambda: _connects(connection))
        for column, size in ("one", 1), (IN_A_REQUEST, IN_A_REQUEST):
            run = _post(connection, server, feature, size, rig.effort.seconds / 3)
            yield PREDICTING, f"HTTP, {column}", run
    yield from ((table, "Kafka", worker.runs[0]) for table, worker in workers.items())


def _connects(connection):
    with suppress(ConnectionRefusedError):
        connection.connect()
        return True


def _post(connection, server, feature, size, seconds):
    """Send requests until the server has spent that many CPU-seconds on them."""
    path = "/predict" + "?explain=true" * feature.explains
    events = cycle(_questions(feature))

    def post():
        body = list(islice(events, size)) if size > 1 else next(events)
        connection.request("POST", path, encode(body))
        with connection.getresponse() as response:
            answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"POST {path} gave {answer}")

    post()
    requests, before = 0, cpu_seconds([server])
    while (spent := cpu_seconds([server]) - before) < max(seconds, 2 * CLOCK_TICK):
        post()
        requests += 1
    return Run(requests * size, spent, spent)
