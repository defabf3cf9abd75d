"""What the demo needs of a learner and a scorer, wherever they run."""

from collections.abc import Sequence
from typing import Any, Protocol

from stream_nb.store.protocol import Store


class Pipeline(Protocol):
    store: Store

    def teach(self, records: Sequence[bytes]) -> None:
        """Send labelled events, and return once they are learned."""

    def ask(self, records: Sequence[bytes]) -> list[dict[str, Any]]:
        """Send events, and give their predictions in order, from the model as it now stands."""
