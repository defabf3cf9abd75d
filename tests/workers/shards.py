"""Several shards on the same topics, and what each must hold, by the documented hash."""

import zlib
from collections.abc import Iterable

from tests.workers import oracle
from tests.workers.pipeline import QUIETER, Pipeline

TENANTS = [f"firm{number}" for number in range(40)]
SPEC = 'scope = "tenant"'


def owner(event: oracle.Event, shards: int) -> int:
    return zlib.crc32(event["tenant"].encode()) * shards // 2**32 + 1


def labels(count: int, start: int = 0, *, ids: bool = False) -> list[oracle.Event]:
    events = enumerate(oracle.synthetic(count, start=start, ids=ids), start)
    return [event | {"tenant": TENANTS[number % len(TENANTS)]} for number, event in events]


def events(count: int, start: int = 0) -> list[oracle.Event]:
    return oracle.unlabelled(labels(count, start, ids=True))


def counted(sent: Iterable[oracle.Event], number: int, shards: int) -> oracle.Counts:
    own = (event for event in sent if owner(event, shards) == number)
    return oracle.count(event | {"label": f"{event['tenant']}:{event['label']}"} for event in own)


class Shard(Pipeline):
    """It has the topics of `whole`, and a model and groups of its own."""

    def __init__(self, whole: Pipeline, number: int, of: int, model: str = "") -> None:
        model = model or f"{whole.model}-{number}-of-{of}"
        (directory := whole.directory / model).mkdir()
        super().__init__(whole.broker.address, whole.store, model, directory)
        self.number, self.of, self.client = number, of, "confluent"
        self.labels, self.events, self.output = whole.labels, whole.events, whole.output
        self.groups = {role: g.replace(whole.model, model, 1) for role, g in whole.groups.items()}
        self.broker, self.processes = whole.broker, whole.processes
        self._settings |= QUIETER
        self._settings["STREAM_NB_SHARD"] = f"{number}/{of}"
        self._settings["STREAM_NB_SPEC"] = self.spec(SPEC).removeprefix("--spec=")
