"""Every error that a user can meet. Each message names the cause and holds no secret."""

from enum import StrEnum


class StreamNBError(Exception):
    """A fault that needs a person. The command line prints it as one line."""


class SpecError(StreamNBError, ValueError):
    """The spec is invalid, or counts differently from the stored one."""


class Unavailable(StreamNBError):
    """A server did not answer, or cannot take writes now. Trying again may work."""


class Aborted(Unavailable):
    """A transaction ended without a commit, so all that was sent in it must be sent again."""


class Gap(StreamNBError):
    """A topic no longer holds the records that come next."""


class NoModel(StreamNBError):
    """The store holds no model of this name."""


class Conflict(StreamNBError):
    """Something that a commit had read changed first, so nothing was written."""


class Stale(Conflict):
    """Another commit came first. Planning again from the new version may work."""


def the_extra(name: str) -> str:
    """End a message about a missing library. The package is installed by its path, not its name."""
    return f"the `{name}` extra: run pip install '.[{name}]' in stream_nb's checkout"


class Reason(StrEnum):
    """Why a record was refused. The set is closed, so it is safe as a metric label."""

    UNDECODABLE = "undecodable"
    TOO_LARGE = "too_large"
    NO_FIELDS = "no_fields"
    BAD_FIELD = "bad_field"
    NO_SCOPE = "no_scope"
    OTHER_SCOPE = "other_scope"
    OTHER_SHARD = "other_shard"
    SCOPE_FULL = "scope_full"
    NO_TOPIC = "no_topic"
    NO_LABEL = "no_label"
    BAD_LABEL = "bad_label"
    UNKNOWN_CLASS = "unknown_class"
    TOO_MANY_CLASSES = "too_many_classes"
    UNMATCHED = "unmatched"


class BadEvent(StreamNBError, ValueError):
    """One event cannot be used. The message never quotes the event's text.

    `field` is the spec's name for a value that is there, but cannot be read as the spec asks.
    """

    def __init__(self, reason: Reason, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.reason, self.field = reason, field
