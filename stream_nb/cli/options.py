"""The options that commands share. Each is also a `STREAM_NB_*` variable.

A **group** is several options that a command receives as one object, such as `KafkaOptions`.
"""

import inspect
import io
import os
from collections.abc import Callable
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from stream_nb import serde
from stream_nb.errors import BadEvent
from stream_nb.fields.values import as_scope
from stream_nb.serde.registry import Registry
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.store.protocol import Store as OpenStore
from stream_nb.transport.files import FileOptions
from stream_nb.transport.kafka import Client as KafkaClient
from stream_nb.transport.kafka import Kafka as KafkaConnection
from stream_nb.variants import VARIANTS

MODEL, STORE, KAFKA = "default", "redis://localhost:6379/0", "localhost:9092"
SAMPLE = 10_000

T = TypeVar("T")


class OptionGroup(NamedTuple):
    """Marks a command's parameter as `Annotated[T, OptionGroup(build)]`; `build` returns a `T`.

    The command line offers `build`'s parameters in its place. Those may be groups too.
    """

    build: Callable[..., Any]


def with_groups(command: Callable[..., T]) -> Callable[..., T]:
    """Give the command with a signature that Typer can read."""
    offered: list[inspect.Parameter] = []
    builders: dict[str, Callable[..., Any]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        match getattr(parameter.annotation, "__metadata__", ()):
            case [OptionGroup(build)]:
                builders[name] = with_groups(build)
                offered += inspect.signature(builders[name]).parameters.values()
            case _:
                offered.append(parameter)

    @wraps(command, updated=())
    def run(**given: Any) -> T:
        for name, build in builders.items():
            keys = inspect.signature(build).parameters
            given[name] = build(**{key: given.pop(key) for key in keys})
        return command(**given)

    by_keyword = [each.replace(kind=each.KEYWORD_ONLY) for each in offered]
    run.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in offered}
    return run


def _split_at_commas(context: typer.Context, param: typer.CallbackParam, given: Any) -> Any:
    """Read a variable that holds several names. Typer would split it at the spaces within one."""
    source = context.get_parameter_source(str(param.name))
    if source and source.name == "ENVIRONMENT":
        return [name.strip() for name in os.environ[str(param.envvar)].split(",") if name.strip()]
    return given


def check_scope(store: OpenStore, scope: str | None) -> None:
    """Refuse --scope if the model has no scopes, or this one is another shard's."""
    if scope:
        store.meta().spec.check_scope(scope)


def _spelled_scope(given: str | None) -> str | None:
    try:
        return None if given is None else as_scope(given)
    except BadEvent as error:
        raise typer.BadParameter(str(error) if str(given).strip() else "it is blank") from None


def option(name: str, help: str, panel: str | None = None, **more: Any) -> Any:
    variable = f"STREAM_NB_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", help=help, envvar=variable, rich_help_panel=panel, **more)


FILE_HELP = "CSV, TSV, JSON, Parquet or .xlsx, gzipped or not; `-` is standard input."
File = Annotated[Path, typer.Argument(help=FILE_HELP)]
Model = Annotated[str, option("model", "The model's name.", "Model")]
Store = Annotated[str, option("store", "A Redis URL, or the path of a model file.", "Model")]
Scope = Annotated[
    str | None,
    option("scope", "One tenant of a model.", "Model", metavar="NAME", callback=_spelled_scope),
]

Spec = Annotated[Path | None, option("spec", "A TOML spec. Default: the stored one.", "Spec")]
Label = Annotated[str | None, option("label", "The field that holds the label.", "Spec")]
Text = Annotated[
    list[str] | None,
    option("text", "A text field; repeat for more.", "Spec", callback=_split_at_commas),
]
Variant = Annotated[str | None, option("variant", f"One of {', '.join(VARIANTS)}.", "Spec")]
Alpha = Annotated[float | None, option("alpha", "Additive smoothing.", "Spec")]
Shard = Annotated[str | None, option("shard", "Its part of the scopes, such as `2/8`.", "Spec")]

Kafka = Annotated[str, option("kafka", "Bootstrap servers.", "Kafka")]
Client = Annotated[
    KafkaClient, option("client", "`auto` takes confluent if it is installed.", "Kafka")
]
KafkaConfig = Annotated[Path | None, option("kafka-config", "A file of client settings.", "Kafka")]
DeadLetterTopic = Annotated[
    str | None, option("dead-letter-topic", "For bad records. Default: `TOPIC.dead-letter`.")
]

Envelope = Annotated[serde.Envelope | None, option("envelope", "Unwrap each record.", "Source")]
Map = Annotated[
    list[str] | None,
    option(
        "map",
        "Where this source keeps a field, the id or the label: `text=data.body`, `id=@key` or "
        "`label=@header.queue`. Repeat for more.",
        "Source",
        metavar="NAME=PATH",
        callback=_split_at_commas,
    ),
]
Input = Annotated[serde.Input, option("input", "`text` if each value is a bare text.", "Source")]
SchemaRegistry = Annotated[
    str | None, option("schema-registry", "For Avro and Protobuf.", "Source", metavar="URL")
]
RegistryConfig = Annotated[
    Path | None, option("schema-registry-config", "A file of its login and TLS settings.", "Source")
]

Json = Annotated[bool, option("json", "Print JSON, for programs.")]
Format = Annotated[serde.Format, option("format", "The encoding of the records written.")]
Top = Annotated[int, option("top", "How many classes a prediction lists.", min=1)]
Overrule = Annotated[bool, option("overrule", "These rows may undo later corrections.")]
OnlyNew = Annotated[bool, option("only-new", "Skip rows with no id that came before.")]
Again = Annotated[bool, option("again", "Count such rows again.")]
DryRun = Annotated[bool, option("dry-run", "Say what would be done, and change nothing.")]
Yes = Annotated[bool, option("yes", "Do not ask first.")]
Sample = Annotated[int, option("sample", "The most events to draw.", min=1)]
Explain = Annotated[bool, option("explain", "List the features behind each prediction.")]


def overrides(
    spec: Spec = None,
    label: Label = None,
    text: Text = None,
    variant: Variant = None,
    alpha: Alpha = None,
    shard: Shard = None,
) -> Overrides:
    fields = dict.fromkeys(text, "text") if text else None
    return Overrides.from_file(
        spec, label=label, fields=fields, variant=variant, alpha=alpha, shard=shard
    )


def _decoder(
    envelope: Envelope = None,
    map: Map = None,
    input: Input = serde.Input.AUTO,
    schema_registry: SchemaRegistry = None,
    registry_config: RegistryConfig = None,
) -> serde.Decoder:
    has_registry = schema_registry or registry_config
    registry = Registry(schema_registry, registry_config) if has_registry else None
    return serde.Decoder(envelope, map or (), input, registry)


class _KafkaOptions(NamedTuple):
    kafka: Kafka = KAFKA
    client: Client = KafkaClient.AUTO
    kafka_config: KafkaConfig = None

    def connect(self) -> closing[KafkaConnection]:
        return closing(KafkaConnection(*self))


SpecOptions = Annotated[Overrides, OptionGroup(overrides)]
Decoding = Annotated[serde.Decoder, OptionGroup(_decoder)]
KafkaOptions = Annotated[_KafkaOptions, OptionGroup(_KafkaOptions)]


class FileReading(NamedTuple):
    """How to read a file's rows, and how to make events of them."""

    options: FileOptions
    decoder: serde.Decoder


def _file_options(
    encoding: Annotated[
        str | None, option("encoding", "Such as `utf-8` or `cp1250`.", "File")
    ] = None,
    delimiter: Annotated[
        str | None, option("delimiter", "One character, or `tab`.", "File")
    ] = None,
    quotechar: Annotated[
        str | None, option("quotechar", "One character, or `none`.", "File")
    ] = None,
    sheet: Annotated[str | None, option("sheet", "The name of a workbook's sheet.", "File")] = None,
) -> FileOptions:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError:
        problem = f"no encoding is called {encoding!r}"
        raise typer.BadParameter(problem, param_hint="--encoding") from None
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    quotechar = "" if quotechar == "none" else quotechar
    for name, given in (("--delimiter", delimiter), ("--quotechar", quotechar)):
        if given and (len(given) > 1 or given in "\r\n"):
            raise typer.BadParameter("give one character, not a line break", param_hint=name)
    if quotechar and quotechar in (delimiter, " "):
        raise typer.BadParameter("it cannot be a space or the delimiter", param_hint="--quotechar")
    return FileOptions(encoding, delimiter, quotechar, sheet)


FileLayout = Annotated[FileOptions, OptionGroup(_file_options)]


def _file_reading(layout: FileLayout, envelope: Envelope = None, map: Map = None) -> FileReading:
    return FileReading(layout, serde.Decoder(envelope, map or ()))


FileInput = Annotated[FileReading, OptionGroup(_file_reading)]


def reading(store: str, model: str) -> closing[OpenStore]:
    return closing(open_store(store, model, writable=False))


def writing(store: str, model: str, *, discarding: bool = False) -> closing[OpenStore]:
    return closing(open_store(store, model, writable=True, discarding=discarding))
