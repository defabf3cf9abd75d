"""All that one location holds: its models, and the aliases that stand for them."""

from msgspec import Struct

from stream_nb.errors import StreamNBError


class Alias(Struct):
    alias: str
    model: str
    previous: str | None  # the model that the name led to before
    since: int  # milliseconds since 1970


class Directory:
    """The directory of a file, which holds one model and no aliases. Redis has a subclass."""

    def models(self) -> list[str]:
        return ["default"]

    def aliases(self) -> list[Alias]:
        return []

    def set_alias(self, name: str, model: str | None, previous: str | None = None) -> None:
        """Make a name lead to a model, or with None delete the alias."""
        raise StreamNBError("a file holds one model, so aliases need Redis as the --store")
