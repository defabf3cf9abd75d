"""Log lines on standard error, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

from stream_nb.cli.terminal import printable

CLIENT_LOGS = ("kafka", "stream_nb.librdkafka")


class _Lines(logging.Formatter):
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
    handler.setFormatter(_Lines(as_json=as_json))
    if not verbose:  # What the clients report that matters reaches the user as our own errors.
        handler.addFilter(lambda record: not record.name.startswith(CLIENT_LOGS))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
