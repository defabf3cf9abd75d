"""What a user asks of a spec, and how that meets the spec that a model has stored."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from stream_nb.errors import SpecError
from stream_nb.spec.spec import Spec

# Lowering one of these deletes data, so a spec file changes only those that it names.
RETENTION = (
    *("corrections", "corrections_mb", "counted_mb", "remember", "remember_mb"),
    *("label_wait", "budget", "sample"),
)
# The defaults of these are for new models. One that has learned something keeps its own.
INHERITED = ("variant", "identity", "missing", "normalisation")


class Overrides(Struct, frozen=True):
    """The spec that a user asked for: a whole one, single settings, both or neither."""

    whole: dict[str, Any] | None = None
    settings: dict[str, Any] = {}

    @classmethod
    def from_file(cls, path: Path | None, **settings: Any) -> Self:
        try:
            whole = _toml(path.read_text("utf-8-sig")) if path else None
        except (OSError, ValueError) as error:
            raise SpecError(f"cannot read the spec {path}: {error}") from None
        return cls(whole, {key: value for key, value in settings.items() if value is not None})

    def mirroring(self) -> "Overrides":
        """Default to `identity = "id"`, since a table's changed row replaces its old version."""
        asked = (self.whole or {}) | self.settings
        return Overrides(self.whole, self.settings | {"identity": asked.get("identity", "id")})

    def fresh(self) -> Spec:
        """Give the spec for a new model."""
        return Spec.parse((self.whole or {}) | self.settings)

    def replacing(self, stored: Spec) -> Spec:
        """Give the spec for a model that holds no counts yet."""
        settings = self._settings_over(stored, RETENTION)
        inherits_fields = self.whole is None and "fields" not in self.settings
        if inherits_fields and settings["variant"] != stored.variant:
            for options in settings["fields"].values():
                options.pop("ngrams", None)  # The variant sets it.
        return Spec.parse(settings)

    def over(self, stored: Spec) -> Spec:
        """Give the spec for a model that holds counts, refusing one that counts differently."""
        spec = Spec.parse(self._settings_over(stored, RETENTION + INHERITED), like=stored)
        if differences := spec.differences(stored):
            raise SpecError(
                f"this spec counts differently from the model's: {'; '.join(differences)}. "
                "Use another model name, or drop this model and learn again."
            )
        return spec

    def fitting(self, stored: Spec) -> tuple["Overrides", list[str]]:
        """Keep the settings that another model, as an alias names, can take. List the others."""
        asked, kept = (self.whole or {}) | self.settings, dict[str, Any]()
        for key, value in asked.items():
            with suppress(SpecError):
                Overrides(settings=kept | {key: value}).over(stored)
                kept[key] = value
        return Overrides(settings=kept), [key for key in asked if key not in kept]

    def _settings_over(self, stored: Spec, kept: tuple[str, ...]) -> dict[str, Any]:
        usual = stored.settings()
        if self.whole is not None:
            usual = {key: value for key, value in usual.items() if key in kept}
        settings = usual | (self.whole or {}) | self.settings
        # An entry that is left out stays, or an old spec file would bring a merged class back.
        tables = {"relabel": stored.relabel, "relabel_within": stored.relabel_within}
        for key, table in tables.items():
            if table is not None and isinstance(asked := settings.get(key, {}), Mapping):
                settings[key] = {**table, **asked}
        return settings


AS_STORED = Overrides()


def _toml(text: str) -> dict[str, Any]:
    """Name a character that looks right and is not, as comes of copying from a page or a chat."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            line, column = map(int, place.groups())
            found = text.split("\n")[line - 1][column - 1 : column]
            if not found.isascii():
                name = f"{unicodedata.name(found, 'character').lower()} (U+{ord(found):04X})"
                raise ValueError(f"{error}: that is a {name}; type it again, plainly") from None
        raise
