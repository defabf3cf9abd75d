"""`predict`."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stream_nb.api.model import Model
from stream_nb.batching import batches, most_predictions, size_of
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import aligned, chance, out, print_json_lines, printable, styled, warn
from stream_nb.errors import StreamNBError
from stream_nb.fields import Text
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
    scope: o.Scope = None,
    model: o.Model = o.MODEL,
    store: o.Store = o.STORE,
    *,
    overrides: o.SpecOptions,
    reading: o.FileInput,
) -> None:
    """Classify one text, or every row of a file, with the stored model.

    A file gives one prediction a row, in order. A bad row's has no label, and says why.
    """
    if (message is None) == (file is None):
        raise typer.BadParameter("give either TEXT or --file")
    with Model.open(store, model, overrides) as opened:
        read = partial(_event, message=message or "", scope=scope)
        predictor = opened.predictor() if file else opened.predictor_for(read)
    reader = EventReader(predictor.spec)
    if not predictor.absent:
        reader.spec.check_scope(scope)
    events: Iterable[Event | str]
    if file:
        if predictor.absent:  # Otherwise the file would be blamed for not fitting the default spec.
            warn(f"Warning: {predictor.absent}")
        events = InputFile(file, reading, labelled=False, scope=scope).read(
            reader.spec, reader.event, doing="Predicting", instead=str
        )
    else:
        events = [read(reader)]
    is_brief = file and not (json or explain)
    top = 1 if is_brief else top
    for batch in batches(events, _size, most_predictions(top, len(predictor.tables.labels))):
        made = _predictions(predictor, batch, top, explain)
        if json:
            print_json_lines(made)
        elif is_brief:
            print("\n".join(_brief(each, has_scopes=bool(reader.spec.scope)) for each in made))
        else:
            for event, prediction in zip(batch, made, strict=True):
                _show(predictor, event, prediction)


def _event(reader: EventReader, message: str, scope: str | None) -> Event:
    lacks_scope = reader.spec.scope and not scope
    is_one_text = [field.type for field in reader.spec.fields.values()] == ["text"]
    if message.lstrip().startswith("{") and (lacks_scope or not is_one_text):
        return reader.event(reader.claimed(decode(message.encode()), scope))
    if lacks_scope:
        raise StreamNBError(f"the model has classes for each {reader.spec.scope!r}; pass --scope")
    return reader.event(reader.claimed(reader.from_text(message), scope))


def _size(event: Event | str) -> int:
    return size_of(event.content) if isinstance(event, Event) else 0


def _predictions(
    predictor: Predictor, events: list[Event | str], top: int, explain: bool
) -> list[Prediction]:
    """A string is the reason why a row has no event."""
    good = [event for event in events if isinstance(event, Event)]
    made = iter(predictor.predict(good, top=top, explain=explain))
    return [next(made) if isinstance(e, Event) else predictor.abstain(None, e) for e in events]


def _brief(prediction: Prediction, *, has_scopes: bool) -> str:
    names = [prediction.scope, prediction.id] if has_scopes else [prediction.id]
    return "\t".join([*(printable(name or "-") for name in names), *_verdict(prediction)])


def _verdict(prediction: Prediction) -> tuple[str, str]:
    """A fallback has a reason in place of a confidence, which would be that of the guess."""
    uncalibrated = "" if prediction.calibrated else " uncalibrated"
    if isinstance(tags := prediction.labels, list) and prediction.confidences:
        chances = ", ".join(chance(prediction.confidences[tag]) for tag in tags)
        return printable(", ".join(tags) or "no tags"), (chances or "none is likely") + uncalibrated
    if prediction.label is None or prediction.reason:
        return printable(prediction.label or "no label"), printable(str(prediction.reason))
    return printable(prediction.label), f"{chance(prediction.confidence or 0)}{uncalibrated}"


def _show(predictor: Predictor, event: Event | str, prediction: Prediction) -> None:
    """A file may have many rows, so this spares the milliseconds that Rich takes for a table."""
    label, note = _verdict(prediction)
    is_scored = prediction.log_posteriors or prediction.confidences
    known = f", from {prediction.evidence:,} known features" if is_scored else ""
    lines = [f"{styled(label, 'bold')} ({note}{known})"]
    if isinstance(event, Event) and isinstance(why := prediction.explanation, Explanation):
        for each in prediction.explanations.values() if prediction.explanations else [why]:
            lines += _texts(predictor, event, each.winner)
            lines += _reasons(each)
    elif prediction.confidences:
        rows = [(tag, chance(value)) for tag, value in prediction.confidences.items()]
        lines += aligned(("tag", "confidence"), rows)
    elif prediction.log_posteriors:
        rows = [(name, f"{value:.3f}") for name, value in prediction.log_posteriors.items()]
        lines += aligned(("class", "log-posterior"), rows)
    print("\n".join(lines))


def _texts(predictor: Predictor, event: Event, winner: str) -> Iterator[str]:
    """Give each text. In colour, words for the winner are blue, and those against are yellow."""
    contents = zip(predictor.spec.fields.items(), event.content, strict=True)
    texts = [(name, f, text) for (name, f), text in contents if isinstance(f, Text) and text]
    if not (texts and out.color_system):
        yield from (printable(text.replace("\n", " ")) for *_, text in texts)
        return
    explanation = predictor.explanation(predictor.scores([event]), 0, winner)
    for name, field, text in texts:
        pieces = list(explanation.shade(name, field.tokenizer.pieces(text)))
        strongest = max(abs(weight) for _, weight in pieces) or math.inf
        yield "".join(_shaded(piece, weight / strongest) for piece, weight in pieces)


def _shaded(piece: str, strength: float) -> str:
    colour = "bright_blue" if strength > 0 else "underline yellow"
    style = "none" if abs(strength) < 0.05 else f"bold {colour}" if abs(strength) > 0.5 else colour
    return styled(printable(piece.replace("\n", " ")), style)


def _reasons(why: Explanation) -> list[str]:
    rows = [(part.field, part.feature, f"{part.weight:+.3f}") for part in why.favour + why.against]
    rows.append(("", "", ""))
    rows += [("", name, f"{getattr(why, name):+.3f}") for name in ("prior", "remainder", "margin")]
    title = styled(printable(f"{why.winner} (+) against {why.runner_up} (−)"), "bold")
    return [title, *aligned(("field", "feature", "evidence"), rows), ""]
