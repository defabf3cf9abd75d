"""Synthetic events, and a count of events that shares no code with the product."""

import gzip
import json
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from redis import Redis

Event = dict[str, Any]
Counts = Counter[tuple[str, str]]
"""By Redis key, less the model's prefix, and by the field within that key."""

LABELS = ("billing", "delivery", "login")
WORDS = [f"w{number}" for number in range(30)]


def synthetic(count: int, *, start: int = 0, ids: bool = False) -> list[Event]:
    """Give events number `start` and on. Each class favours its own third of the words.

    The ledger counts an event with an id once however often it is read, which would hide a fault
    in the offsets. So ids come only on request.
    """
    events = []
    for number in range(start, start + count):
        dice, kind = random.Random(number), number % len(LABELS)
        words = dice.choices(WORDS[kind :: len(LABELS)], k=3) + dice.choices(WORDS, k=2)
        event = {"text": " ".join(words), "label": LABELS[kind]}
        events.append(event | {"id": f"e{number}"} if ids else event)
    return events


def unlabelled(events: Iterable[Event]) -> list[Event]:
    return [{key: value for key, value in event.items() if key != "label"} for event in events]


def count(events: Iterable[Event]) -> Counts:
    """Count as the default variant does: the set of words and pairs, and any category `lot`."""
    counts = Counts()
    for event in events:
        label, text = event["label"], unicodedata.normalize("NFKC", event["text"]).casefold()
        words = re.findall(r"[^\W_]+|[$£€]", text)
        features = {*words, *map(" ".join, pairwise(["<s>", *words, "</s>"]))}
        counts["classes", label] += 1
        counts.update((f"counts:text:{label}", feature) for feature in features)
        if "lot" in event:
            counts[f"counts:lot:{label}", event["lot"]] += 1
    return counts


def stored(redis: Redis, model: str) -> Counts:
    """Read the same counts from the documented keys, as redis-cli would."""
    prefix = f"snb:{{{model}}}:"
    keys = {f"{prefix}classes", *redis.scan_iter(f"{prefix}counts:*", count=10_000)}
    return Counts(
        {
            (key.removeprefix(prefix), str(name)): int(value)
            for key in keys
            for name, value in redis.hgetall(key).items()
        }
    )


def read_events(path: Path) -> list[Event]:
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def write_events(path: Path, events: Iterable[Event]) -> Path:
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path
