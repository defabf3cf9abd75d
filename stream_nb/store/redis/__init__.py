"""The Redis store."""

from stream_nb.store.redis.store import RedisStore

__all__ = ["RedisStore"]
