"""Which topic each prediction goes to."""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256

from stream_nb.errors import StreamNBError

PLACEHOLDER = "{label}"
ABSTAINED = "_abstained"  # No class's name gives this.
MOST_TOPICS = 1000
LONGEST_TOPIC = 249  # Kafka's limit
DIGEST, LONGEST_STEM = 16, 60  # characters

_PLAIN = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
_NOT_PLAIN = re.compile(r"[^a-z0-9]+")


class OutputTopics:
    """`output` names one topic or, if it holds `{label}`, a topic for each class.

    `others` are the topics that the scorer uses for something else, which no class may be given.
    """

    def __init__(
        self,
        output: str,
        review: str | None = None,
        others: Iterable[str] = (),
        create: Callable[[str], None] = lambda topic: None,
    ) -> None:
        self.output, self.review, self._create = output, review, create
        self.is_by_class = PLACEHOLDER in output
        self._room = LONGEST_TOPIC - len(output) + len(PLACEHOLDER)
        self._reserved = set(map(_collision_form, [*others, review or ""]))
        self._created: dict[str | None, str] = {}
        if self.is_by_class:
            self._check_pattern()

    def of(self, label: str | None) -> str:
        """Give the topic for a label, or for an abstention. A class's is created on first use."""
        if label is None and self.review:
            return self.review
        if not self.is_by_class:
            return self.output
        if label not in self._created:
            self._create(topic := self.name(label))
            self._created[label] = topic
        return self._created[label]

    def name(self, label: str | None) -> str:
        """A plain name stands as it is. Any other becomes a stem, two hyphens and a digest.

        Kafka takes `.` and `_` for the same, and some servers ignore case, so a plain name has no
        dot and no capital. It has no two hyphens in a row either, which keeps the two kinds apart.
        The topic depends on the name alone, so all scorers agree on it.
        """
        if label is None:
            return self._filled(ABSTAINED)
        if _PLAIN.fullmatch(label) and len(label) <= self._room:
            topic = self._filled(label)
            if _collision_form(topic) not in self._reserved:
                return topic
        stem = _NOT_PLAIN.sub("-", label.lower()).strip("-")
        stem = stem[: min(LONGEST_STEM, self._room - DIGEST - 2)].rstrip("-")
        return self._filled(f"{stem}--{sha256(label.encode()).hexdigest()[:DIGEST]}")

    def check_classes(self, classes: int) -> None:
        if self.is_by_class and classes > MOST_TOPICS:
            raise StreamNBError(
                f"the model has {classes:,} classes, and --output gives a topic to at most "
                f"{MOST_TOPICS:,}; name one topic instead"
            )

    def _filled(self, name: str) -> str:
        return self.output.replace(PLACEHOLDER, name)

    def _check_pattern(self) -> None:
        """A bare `{label}` would let whoever names a class write to any topic."""
        start, _, end = self.output.partition(PLACEHOLDER)
        is_valid = re.fullmatch(r"[A-Za-z0-9._-]+", start + end) and self._room >= DIGEST + 2
        if not is_valid:
            raise StreamNBError(
                f"{self.output!r} is no pattern for topics: put {PLACEHOLDER} once among 1 to "
                f"{LONGEST_TOPIC - DIGEST - 2} letters, digits, '.', '_' and '-', as in "
                f"'routed.{PLACEHOLDER}'"
            )
        if not self.review and _collision_form(self.name(None)) in self._reserved:
            raise StreamNBError(f"the scorer uses {self.name(None)}, where abstentions would go")


def _collision_form(topic: str) -> str:
    return topic.lower().replace(".", "_")
