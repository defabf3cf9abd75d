"""`learn` and `score`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import combinations
from typing import Annotated, NamedTuple

import typer

from stream_nb.api.warm_up import warm_up_once
from stream_nb.cli import options as o
from stream_nb.cli.terminal import start_logging
from stream_nb.errors import StreamNBError
from stream_nb.learning.setup import open_model
from stream_nb.learning.trainer import Trainer
from stream_nb.serde import Encoder, Format
from stream_nb.spec import Overrides
from stream_nb.store.protocol import Store
from stream_nb.workers.dead_letters import DeadLetters, topic_for
from stream_nb.workers.follower import Follower
from stream_nb.workers.learner import Learner
from stream_nb.workers.loop import run, stop_on_signals
from stream_nb.workers.losses import check_model, check_offsets, claim_model
from stream_nb.workers.monitor import Monitor, serving
from stream_nb.workers.positions import stored_positions
from stream_nb.workers.router import Output, OutputTopics
from stream_nb.workers.scorer import Scorer

log = logging.getLogger(__name__)

Topics = Annotated[list[str], o.option("topic", "The topic to read; repeat for more.")]
ConsumerGroup = Annotated[
    str | None, o.option("group", "Default: made from the role, model and topics.", "Kafka")
]
ExitWhenIdle = Annotated[bool, o.option("exit-when-idle", "Exit once caught up.")]
SkipGap = Annotated[
    bool, o.option("skip-gap", "Go on past records lost to retention or a recreated topic.")
]
MetricsPort = Annotated[
    int | None,
    o.option(
        "metrics-port", "Serve /metrics, /healthz and /readyz.", "Monitoring", min=1, max=65535
    ),
]
MetricsHost = Annotated[str, o.option("metrics-host", "The address for those.", "Monitoring")]
JsonLogs = Annotated[bool, o.option("json-logs", "Log one JSON object a line.", "Monitoring")]
Verbose = Annotated[bool, o.option("verbose", "Show the Kafka client's log too.", "Monitoring")]


class _Monitoring(NamedTuple):
    metrics_port: MetricsPort = None
    metrics_host: MetricsHost = "127.0.0.1"
    json_logs: JsonLogs = False
    verbose: Verbose = False


Monitoring = Annotated[_Monitoring, o.OptionGroup(_Monitoring)]


def learn(
    topic: Topics,
    exit_when_idle: ExitWhenIdle = False,
    skip_gap: SkipGap = False,
    relearn: Annotated[bool, o.option("relearn", "Start again though the model was lost.")] = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    *,
    overrides: o.SpecOptions,
    kafka: o.KafkaOptions,
    group: ConsumerGroup = None,
    dead_letter_topic: o.DeadLetterTopic = None,
    decoder: o.Decoding,
    monitoring: Monitoring,
) -> None:
    """Learn from a topic of labelled events, counting each exactly once.

    Run as many learners as you like; they share the partitions. A new model starts from the oldest
    record. Bad records go to `TOPIC.dead-letter`.
    """
    overrides = overrides.mirroring() if decoder.mirrors else overrides
    letters = _dead_letter_topics(topic, dead_letter_topic)
    _check_distinct({"--topic": topic, "--dead-letter-topic": [dead_letter_topic]})
    monitor = Monitor("learner", model)
    with stop_on_signals() as stop, _session(monitor, monitoring) as held:
        opened = held.enter_context(o.writing(store, model))
        if opened.route.alias:  # It joins that model's own learners.
            log.warning("%s is an alias of %s; this learner stays if it moves", model, opened.name)
            model = monitor.model = opened.name
        brokers = held.enter_context(kafka.connect())
        for name in letters:
            brokers.create_topic(name)
        group = group or _group("learn", model, topic)
        if not relearn:
            check_model(opened, group, partial(brokers.committed, topic, group))
        trainer = Trainer(opened, overrides, remembers=True)
        trainer.replica.spec.load()  # before joining the group, which would wait for it
        claim_model(trainer.writer)
        warm_up_once()
        source = brokers.source(
            topic,
            group,
            stored=partial(stored_positions, opened),
            skip_gap=skip_gap,
        )
        held.callback(source.close)
        refusals = DeadLetters(held.enter_context(closing(brokers.sink())), topic=dead_letter_topic)
        learner = Learner(trainer, source, refusals, monitor, decoder=decoder, skip_gap=skip_gap)
        log.info("learning %s from %s into %s", model, ", ".join(topic), opened.address)
        run(learner, monitor, stop, exit_when_idle=exit_when_idle)
        _close_log(monitor, learner.intake.doubt)


def score(
    topic: Topics,
    output: Annotated[
        str,
        o.option("output", "The topic for predictions, or a pattern with `{label}` or `{scope}`."),
    ],
    review_topic: Annotated[str | None, o.option("review-topic", "For abstentions.")] = None,
    attach: Annotated[
        str | None,
        o.option("attach", "Publish the event, with its prediction here.", metavar="KEY"),
    ] = None,
    keep_headers: Annotated[bool, o.option("keep-headers", "All, not only a trace's.")] = False,
    transactional: Annotated[
        bool, o.option("transactional", "Exactly once, for readers of committed records.")
    ] = False,
    format: o.Format = Format.JSON,
    top: o.Top = 5,
    explain: o.Explain = False,
    from_latest: Annotated[bool, o.option("from-latest", "A new group skips old records.")] = False,
    exit_when_idle: ExitWhenIdle = False,
    skip_gap: SkipGap = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    *,
    overrides: o.SpecOptions,
    kafka: o.KafkaOptions,
    group: ConsumerGroup = None,
    dead_letter_topic: o.DeadLetterTopic = None,
    decoder: o.Decoding,
    monitoring: Monitoring,
) -> None:
    """Publish a prediction for each event in a topic, following the model live.

    Run as many scorers as you like; they share the partitions. Until the model knows two classes,
    a scorer waits. Bad records go to `TOPIC.dead-letter`.
    """
    letters = _dead_letter_topics(topic, dead_letter_topic)
    _check_distinct(
        {
            "--topic": topic,
            "--dead-letter-topic": letters,
            "--output": [output],
            "--review-topic": [review_topic],
        }
    )
    monitor = Monitor("scorer", model)
    with stop_on_signals() as stop, _session(monitor, monitoring) as held:
        encoder = Encoder(format, decoder.registry)
        opened = held.enter_context(o.reading(store, model))
        brokers = held.enter_context(kafka.connect())
        topics = OutputTopics(output, review_topic, [*topic, *letters], brokers.create_topic)
        _create_if_remembering(opened, overrides)
        follower = held.enter_context(closing(Follower(opened, overrides)))
        if not topics.gaps:
            brokers.create_topic(output, max(map(brokers.partitions, topic)) or None)
        for name in filter(None, [*letters, review_topic]):
            brokers.create_topic(name)
        is_default, group = not group, group or _group("score", model, [*topic, output])
        busiest = topics.name(*follower.largest_class) if topics.gaps else output
        check_offsets(brokers, group, topic, busiest, opened.name, stop=is_default and not skip_gap)
        warm_up_once()
        if transactional:
            source, sink = brokers.transactional(
                topic, group, from_latest=from_latest, skip_gap=skip_gap
            )
        else:
            sink = brokers.sink()
            source = brokers.source(topic, group, from_latest=from_latest, skip_gap=skip_gap)
        held.callback(source.close)
        held.callback(sink.close)
        scorer = Scorer(
            follower,
            source,
            sink,
            Output(topics, encoder, top, explain, attach, keep_headers),
            monitor,
            decoder=decoder,
            dead_letter_topic=dead_letter_topic,
            transactional=transactional,
        )
        log.info("scoring %s into %s with %s", ", ".join(topic), output, model)
        run(scorer, monitor, stop, exit_when_idle=exit_when_idle)
        _close_log(monitor, scorer.intake.doubt)


def _group(role: str, model: str, topics: list[str]) -> str:
    return f"stream-nb.{role}.{model}.{'+'.join(sorted(topics))}"


def _dead_letter_topics(topics: list[str], chosen: str | None) -> list[str]:
    return [chosen] if chosen else list(map(topic_for, topics))


def _check_distinct(uses: Mapping[str, Sequence[str | None]]) -> None:
    """A worker must not read what it writes, nor mix two kinds of record in a topic."""
    for (first, these), (second, those) in combinations(uses.items(), 2):
        if shared := set(filter(None, these)).intersection(those):
            raise typer.BadParameter(f"{min(shared)} is also the {first}", param_hint=second)


def _create_if_remembering(store: Store, overrides: Overrides) -> None:
    """Labels may be waiting for this scorer's events, so it must not wait for a learner."""
    if (overrides.whole or {}).get("remember") and not store.tables():
        open_model(store, overrides)


@contextmanager
def _session(monitor: Monitor, monitoring: _Monitoring) -> Iterator[ExitStack]:
    """Hold a worker's connections and endpoints, and log the error that ends it."""
    start_logging(as_json=monitoring.json_logs, verbose=monitoring.verbose)
    try:
        with ExitStack() as held:
            if port := monitoring.metrics_port:
                held.enter_context(serving(monitor, monitoring.metrics_host, port))
            yield held
    except StreamNBError as error:
        log.error("%s", error)
        raise typer.Exit(1) from None


def _close_log(monitor: Monitor, doubt: str | None) -> None:
    if doubt:
        log.warning("%s", doubt)
    monitor.report()
