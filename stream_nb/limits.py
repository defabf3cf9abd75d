"""Limits on input, set above real use. An event past one is refused."""

EVENT_BYTES = 1_000_000
KEY_BYTES = 16_000
NESTING = 64
TOKENS_PER_EVENT = 100_000
TOKEN_LENGTH = 1_000
TOKEN_COUNT = 1_000_000
NAME_LENGTH = 256  # of a label or a scope
ID_LENGTH = 1_000
CLASSES = 10_000  # or sets of tags; in each scope
SCOPES = 100_000  # in one model
TAGS_PER_EVENT = 100
NUMBER = 1e100
VECTOR_SIZE = 4096
