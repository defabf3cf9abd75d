"""What a model reads from an event, and how it counts and scores."""

from stream_nb.spec.durations import milliseconds
from stream_nb.spec.overrides import Overrides
from stream_nb.spec.spec import Spec

__all__ = ["Overrides", "Spec", "milliseconds"]
