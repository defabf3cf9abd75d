"""Divide the scopes among several models, by ranges of a hash.

Ranges nest where remainders would interleave: shard 1/4 is exactly 1/8 and 2/8. The hash is part
of the stored format, and the manual gives it to other programs.
"""

import re
from typing import NamedTuple, Self
from zlib import crc32

from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.values import as_scope


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([1-9][0-9]{0,3})/([1-9][0-9]{0,3})", text)
        if not match or int(match[1]) > int(match[2]):
            raise ValueError(f"`shard` is like '2/8', the second of eight, and not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def keeps(self, scope: str) -> bool:
        return _number(scope, self.of) == self.number

    def check(self, scope: str) -> None:
        if not self.keeps(scope):
            owner = Shard(_number(scope, self.of), self.of)
            message = f"the scope belongs to shard {owner}, and this model is shard {self}"
            raise BadEvent(Reason.OTHER_SHARD, message)


def shard_of(scope: object, shards: int) -> int:
    """Tell which of so many shards keeps a scope, counting from 1.

    >>> shard_of("acme", 4), shard_of("acme", 8), shard_of(17.0, 8) == shard_of("17", 8)
    (1, 1, True)
    """
    if shards < 1:
        raise ValueError("`shards` must be at least 1")
    return _number(as_scope(scope), shards)


def _number(scope: str, shards: int) -> int:
    return (crc32(scope.encode()) * shards >> 32) + 1
