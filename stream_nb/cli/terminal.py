"""Results go to standard output, and warnings, logs and progress to standard error.

Labels and tokens are users' text, so they pass through `printable` and are never read as markup.
"""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import regex
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.progress import Progress, TimeElapsedColumn
from rich.style import Style
from rich.table import Table
from rich.text import Text

from stream_nb.model.quality import ENOUGH, Quality
from stream_nb.spelling import counted

SHOWN = 8  # classes or ids, in a line

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROLS = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]")
CLIENT_LOGS = ("kafka", "stream_nb.librdkafka")
CONFUSIONS = 8


def printable(text: str) -> str:
    """Spell out whatever a terminal or a log reader would act on."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(line: str = "") -> None:
    out.print(printable(line), soft_wrap=True)


def warn(line: str) -> None:
    err.print(printable(line), soft_wrap=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_json_lines(values: Iterable[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(values))


def styled(text: str, style: str) -> str:
    """Add a terminal's codes for a style, if standard output takes them."""
    return Style.parse(style).render(text) if out.color_system and not out.no_color else text


def aligned(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Give the lines of a table whose last column holds numbers, far faster than `PlainTable`."""
    *names, numbers = zip(headings, *rows, strict=True)
    width = max(map(len, numbers))
    columns = [*map(_padded, names), [number.rjust(width) for number in numbers]]
    heading, *lines = ("   ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    return [styled(heading, "bold"), "─" * len(heading), *lines]


def _padded(cells: Sequence[str]) -> list[str]:
    shown = list(map(printable, cells))
    widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in shown]
    widest = max(widths)
    return [cell + " " * (widest - width) for cell, width in zip(shown, widths, strict=True)]


class PlainTable(Table):
    """A table of plain text. A heading that starts with `>` puts its column on the right."""

    def __init__(self, *headings: str, title: str | None = None) -> None:
        super().__init__(title=title and Text(printable(title), "bold"), title_justify="left")
        self.box, self.pad_edge, self.show_edge = box.SIMPLE_HEAD, False, False
        self.min_width = len(title or "")
        for heading in headings:
            text = Text(printable(heading.removeprefix(">")))
            is_right = heading.startswith(">")
            self.add_column(text, justify="right" if is_right else "left", overflow="fold")

    def add(self, *cells: object) -> None:
        self.add_row(*(Text(f"{c:,}" if isinstance(c, int) else printable(str(c))) for c in cells))


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal. Call what this gives with the amount done."""
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    hidden = not err.is_terminal
    bar = Progress(*columns, console=err, transient=True, disable=hidden, redirect_stdout=False)
    with bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)


def file_size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


class _LogLines(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        level, message = record.levelname.lower(), record.getMessage()
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(line)
        return f"{time} {level}: {printable(message)}"


def start_logging(*, as_json: bool = False, verbose: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogLines(as_json=as_json))
    if not verbose:  # What the clients report that matters reaches the user as our own errors.
        handler.addFilter(lambda record: not record.name.startswith(CLIENT_LOGS))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)


def chance(probability: float) -> str:
    """Spell a confidence, which is never rounded up to a certainty."""
    return f"{min(probability, 0.999):.1%}"


def interval(quality: Quality) -> str:
    low, high = quality.interval
    return f"{low:.1%} to {high:.1%}"


def abstentions(quality: Quality) -> str:
    """Give their share, and what the accuracy is without them."""
    share = f"{quality.abstained:,} ({quality.abstained / quality.events:.1%}), counted as wrong"
    answered = quality.events - quality.abstained
    if not answered:
        return share
    right = round(quality.accuracy * quality.events)
    rest = f"{right / answered:.1%}" if answered >= ENOUGH else f"{right:,}"
    return f"{share}; {rest} of the other {answered:,} were right"


def quality_tables(quality: Quality, most: int | None = None) -> Iterator[RenderableType]:
    """Yield a table of the classes, or the `most` largest, and one of the commonest confusions."""
    kind = "class" if quality.micro_f1 is None else "tag"
    classes = PlainTable(kind, ">events", ">precision", ">recall", ">F1", ">confidence")
    for label, c in sorted(quality.classes.items(), key=lambda item: -item[1].events)[:most]:
        shares = (f"{share:.1%}" for share in (c.precision, c.recall, c.f1))
        classes.add(label, c.events, *shares, chance(c.confidence) if c.confidence else "")
    yield from ("", classes)
    if quality.confusions:
        confusions = PlainTable("label", "predicted as", ">events", title="Commonest confusions")
        for confusion in quality.confusions[:CONFUSIONS]:
            confusions.add(confusion.label, confusion.predicted, confusion.events)
        yield from ("", confusions)


def some_of(ids: Sequence[str]) -> str:
    shown = ", ".join(map(repr, ids[:SHOWN]))
    return shown if len(ids) <= SHOWN else f"{shown} and {len(ids) - SHOWN:,} more"


def holding(events: int, names: Sized, multilabel: bool) -> str:
    word, kind = ("with", "tag") if multilabel else ("in", "class")
    return f"{counted(events)} {word} {counted(len(names), kind)}"


def merged_rows(count: int) -> str:
    """Say how many rows added no event, which shows up an `id` that is not the event's own."""
    return f"Merged {count:,} rows into earlier events with the same id, as repeats or corrections."
