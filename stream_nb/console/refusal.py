"""The one shape of every error that the API gives."""

from typing import Annotated, Self

from msgspec import Meta, Struct

from stream_nb.errors import BadEvent, Reason, StreamNBError

STATUSES = {Reason.UNDECODABLE: 400, Reason.TOO_LARGE: 413}


class Problem(Struct, omit_defaults=True):
    """Why a request was refused."""

    error: str
    reason: Reason | None = None
    index: Annotated[int | None, Meta(description="The bad event's place, from 0.")] = None


class Refusal(Exception):
    def __init__(
        self, status: int, error: str, reason: Reason | None = None, index: int | None = None
    ) -> None:
        super().__init__(error)
        self.status, self.problem = status, Problem(error, reason, index)

    @classmethod
    def of(cls, bad: StreamNBError, index: int | None = None) -> Self:
        if not isinstance(bad, BadEvent):
            return cls(503, str(bad))
        where = "" if index is None else f"event {index}: "
        return cls(STATUSES.get(bad.reason, 422), f"{where}{bad}", bad.reason, index)
