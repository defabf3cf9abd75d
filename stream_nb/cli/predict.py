"""`predict`."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from stream_nb import fields
from stream_nb.api.model import Model
from stream_nb.batching import batches, size_of
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile, Reading
from stream_nb.cli.terminal import Rows, out, print_json, printable, say
from stream_nb.model.events import Event, EventReader
from stream_nb.model.explanation import Explanation
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.serde.codecs import decode


def predict(
    message: Annotated[
        str | None,
        typer.Argument(metavar="TEXT", help="A text; a JSON object for a model of several fields."),
    ] = None,
    file: Annotated[Path | None, o.option("file", "Predict each row of a file instead.")] = None,
    explain: o.Explain = False,
    top: o.Top = 5,
    json: o.Json = False,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    spec: o.Spec = None,
    label: o.Label = None,
    text: o.Text = None,
    variant: o.Variant = None,
    alpha: o.Alpha = None,
    *,
    reading: Reading,
) -> None:
    """Classify one text, or every row of a file, with the stored model.

    A file gives one prediction a row, in order. A bad row's has no label, and says why.
    """
    if (message is None) == (file is None):
        raise typer.BadParameter("give either TEXT or --file")
    overrides = o.overrides(spec, label, text, variant, alpha)
    with Model.open(store, model, overrides) as opened:
        read = partial(_event, message=message or "")
        predictor = opened.predictor() if file else opened.predictor_for(read)
    reader = EventReader(predictor.spec)
    events: Iterable[Event | str]
    if file:
        events = InputFile(file, reading, labelled=False).read(
            reader.spec, reader.event, doing="Predicting", instead=str
        )
    else:
        events = [read(reader)]
    for event, prediction in _predictions(predictor, events, top, explain):
        if json:
            print_json(prediction)
        elif file and not explain:
            print("\t".join(map(printable, [prediction.id or "-", *_verdict(prediction)])))
        else:
            _show(predictor, event, prediction)


def _event(reader: EventReader, message: str) -> Event:
    is_one_text = [field.type for field in reader.spec.fields.values()] == ["text"]
    if message.lstrip().startswith("{") and not is_one_text:
        return reader.event(decode(message.encode(errors="replace")))
    return reader.event(reader.from_text(message))


def _predictions(
    predictor: Predictor, events: Iterable[Event | str], top: int, explain: bool
) -> Iterator[tuple[Event | str, Prediction]]:
    """Pair each event with its prediction. A string is the reason why a row has none."""
    for batch in batches(events, lambda e: size_of(e.content) if isinstance(e, Event) else 0):
        good = [event for event in batch if isinstance(event, Event)]
        made = iter(predictor.predict(good, top=top, explain=explain))
        for event in batch:
            yield event, next(made) if isinstance(event, Event) else predictor.abstain(None, event)


def _verdict(prediction: Prediction) -> list[str]:
    if prediction.label is None:
        return ["no label", str(prediction.reason)]
    return [
        prediction.label,
        f"{prediction.confidence:.1%}" + " uncalibrated" * (not prediction.calibrated),
    ]


def _show(predictor: Predictor, event: Event | str, prediction: Prediction) -> None:
    label, note = map(printable, _verdict(prediction))
    known = f", from {prediction.evidence:,} known features" * bool(prediction.log_posteriors)
    out.print(Text.assemble((label, "bold"), f" ({note}{known})"), soft_wrap=True)
    if isinstance(event, Event) and isinstance(prediction.explanation, Explanation):
        _show_words(predictor, event)
        _show_reasons(prediction.explanation)
    elif prediction.log_posteriors:
        table = Rows("class", ">log-posterior")
        for name, value in prediction.log_posteriors.items():
            table.add(name, f"{value:.3f}")
        out.print(table)


def _show_words(predictor: Predictor, event: Event) -> None:
    """Print each text with its words in blue for the winner, and underlined yellow against."""
    explanation = Explanation.of(predictor.scores([event]), 0)
    for (name, field), content in zip(predictor.spec.fields.items(), event.content, strict=True):
        if isinstance(field, fields.Text) and content:
            pieces = list(explanation.shade(name, field.tokenizer.pieces(content)))
            strongest = max(abs(weight) for _, weight in pieces) or math.inf
            line = Text()
            for piece, weight in pieces:
                strength = abs(weight) / strongest
                colour = "bright_blue" if weight > 0 else "underline yellow"
                style = "" if strength < 0.05 else f"bold {colour}" if strength > 0.5 else colour
                line.append(printable(piece.replace("\n", " ")), style)
            out.print(line)


def _show_reasons(explanation: Explanation) -> None:
    title = f"{explanation.winner} (+) against {explanation.runner_up} (−)"
    table = Rows("field", "feature", ">evidence", title=title)
    for part in explanation.favour + explanation.against:
        table.add(part.field, part.feature, f"{part.weight:+.3f}")
    table.add_section()
    for name in ("prior", "remainder", "margin"):
        table.add("", name, f"{getattr(explanation, name):+.3f}")
    out.print(table)
    say()
