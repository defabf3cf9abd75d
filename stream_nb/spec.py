"""What a model reads from an event, and how it counts and scores."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from stream_nb.errors import SpecError

FieldType = Literal["text", "tokens", "category", "binned", "number"]
Counting = Literal["presence", "occurrences", "tfidf", "nbsvm"]
Positive = Annotated[float, Meta(ge=1e-10, le=1e12)]
Name = Annotated[str, Meta(min_length=1)]


class Traits(NamedTuple):
    """How a variant counts, and its defaults. Variants that count alike can share a model."""

    counting: Counting
    alpha: float
    ngrams: Literal[1, 2]
    prior: Literal["learned", "uniform"] = "learned"
    prior_events: int = 0  # added to each class's events in the learned prior
    tables: tuple[str, ...] = ("counts",)  # the kinds that it keeps for text and tokens
    descends: bool = False  # It learns signed weights by gradient steps, which cannot be undone.
    alphas: tuple[float, ...] = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # for `tune` to try


TRAITS = {
    "weighted": Traits("presence", alpha=0.03, ngrams=2, prior_events=1),
    "multinomial": Traits("occurrences", alpha=1.0, ngrams=1),
    "bernoulli": Traits("presence", alpha=1.0, ngrams=1),
    "complement": Traits("occurrences", alpha=1.0, ngrams=1, prior="uniform"),
    "tfidf": Traits("tfidf", alpha=0.1, ngrams=1, tables=("counts", "weights")),
    "nbsvm": Traits(
        "nbsvm",
        alpha=0.3,
        ngrams=2,
        tables=("counts", "weights", "gradients"),
        descends=True,
        alphas=(0.1, 0.3, 1.0),  # fewer, since each is learned afresh for each fold
    ),
}

# Lowering one of these deletes data, so a spec file changes only those that it names.
RETENTION = ("corrections", "corrections_mb", "remember", "remember_mb", "label_wait", "budget")

UNITS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


def milliseconds(duration: str) -> int:
    """Measure a duration such as `90s`, `10m`, `24h`, `30d` or `2w`."""
    match = re.fullmatch(r"([1-9]\d{0,8}) ?([smhdw])", duration)
    if not match:
        raise ValueError(f"{duration!r} is not a duration such as '90s', '10m', '24h' or '30d'")
    return int(match[1]) * UNITS[match[2]]


def _same_duration(a: object, b: object) -> bool:
    return isinstance(a, str) and isinstance(b, str) and milliseconds(a) == milliseconds(b)


class Field(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    type: FieldType
    ngrams: Literal[1, 2] | None = None

    def __post_init__(self) -> None:
        if self.ngrams and self.type != "text":
            raise ValueError("only a text field takes `ngrams`")


class Spec(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A valid spec. Build one with `parse`; docs/spec.md describes each key."""

    label: Name = "label"
    id: Name = "id"
    variant: str = "weighted"
    alpha: Positive | None = None
    prior: Literal["learned", "uniform"] | dict[str, Positive] | None = None
    min_confidence: Annotated[float, Meta(ge=0, le=1)] = 0.0
    window: str | Annotated[int, Meta(gt=0)] | None = None
    corrections: str | bool = "30d"
    corrections_mb: Positive = 256
    remember: str | None = None
    remember_mb: Positive = 256
    label_wait: str = "10m"
    budget: Annotated[int, Meta(gt=0)] = 10_000_000
    fields: Annotated[dict[Name, Field], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.variant not in TRAITS:
            raise ValueError(f"no variant is called {self.variant!r}; use {', '.join(TRAITS)}")
        if self.corrections is True:
            raise ValueError("`corrections` is a duration such as '30d', or false")
        for duration in (self.window, self.corrections, self.remember, self.label_wait):
            if isinstance(duration, str):
                milliseconds(duration)
        if self.label in self.fields:
            raise ValueError(f"{self.label!r} is the label, so it cannot also be a field")
        if self.label == self.id:
            raise ValueError(f"{self.label!r} is the label, so it cannot also be the id")
        if self.prior == {}:
            raise ValueError("`prior` gives no class a weight")
        if self.traits.descends and self.window:
            raise ValueError(
                f"{self.variant} cannot take an event back out of its weights, so no `window`"
            )

    @classmethod
    def parse(cls, settings: Mapping[str, Any], *, like: Self | None = None) -> Self:
        """Check plain data, as TOML gives it, and fix how each text field is counted.

        A text field that gives no `ngrams` takes those it has in `like`, or else the variant's.
        """
        if settings.get("remember") is False:
            settings = {**settings, "remember": None}
        fields = settings.get("fields", {"text": "text"})
        if isinstance(fields, Mapping):
            fields = {name: {"type": f} if isinstance(f, str) else f for name, f in fields.items()}
        try:
            spec = msgspec.convert({**settings, "fields": fields}, cls)
        except msgspec.ValidationError as error:
            raise SpecError(f"invalid spec: {str(error).replace('$.', '')}") from None
        inherited = {name: field.ngrams for name, field in like.fields.items()} if like else {}
        fields = {
            name: replace(field, ngrams=field.ngrams or inherited.get(name) or spec.traits.ngrams)
            if field.type == "text"
            else field
            for name, field in sorted(spec.fields.items())
        }
        return replace(spec, fields=fields)

    def settings(self) -> dict[str, Any]:
        """Give the plain data that `parse` reads."""
        return {key: value for key, value in msgspec.to_builtins(self).items() if value is not None}

    @property
    def traits(self) -> Traits:
        return TRAITS[self.variant]

    @property
    def smoothing(self) -> float:
        return self.alpha or self.traits.alpha

    @property
    def class_prior(self) -> str | dict[str, float]:
        return self.prior or self.traits.prior

    @property
    def names(self) -> list[str]:
        """List what is read from an event: the label, the fields, then the id."""
        return [self.label, *self.fields, self.id]

    def differences(self, stored: Self) -> list[str]:
        """Describe each way in which this spec would count differently from the stored one."""
        ours, theirs = self._counting(), stored._counting()
        if _same_duration(self.window, stored.window):
            ours["window"] = theirs["window"]
        return [
            f"{key} is {theirs.get(key, 'absent')} in the model, {ours.get(key, 'absent')} here"
            for key in {**theirs, **ours}
            if ours.get(key) != theirs.get(key)
        ]

    def _counting(self) -> dict[str, str]:
        return {
            "label": repr(self.label),
            "id": repr(self.id),
            "the variant's counting": self.traits.counting,
            "window": str(self.window or "absent"),
        } | {
            f"field {name!r}": field.type + (f" (ngrams = {field.ngrams})" if field.ngrams else "")
            for name, field in self.fields.items()
        }


class Overrides(Struct, frozen=True):
    """The spec that a user asked for: a whole one, single settings, both or neither."""

    whole: dict[str, Any] | None = None
    settings: dict[str, Any] = {}

    @classmethod
    def from_file(cls, path: Path | None, **settings: Any) -> Self:
        try:
            whole = tomllib.loads(path.read_text("utf-8-sig")) if path else None
        except (OSError, ValueError) as error:
            raise SpecError(f"cannot read the spec {path}: {error}") from None
        return cls(whole, {key: value for key, value in settings.items() if value is not None})

    def fresh(self) -> Spec:
        """Give the spec for a new model."""
        return Spec.parse((self.whole or {}) | self.settings)

    def replacing(self, stored: Spec) -> Spec:
        """Give the spec for a model that holds no counts yet."""
        settings = self._settings_over(stored)
        if self.whole is None and settings["variant"] != stored.variant:
            types = {name: field.type for name, field in stored.fields.items()}
            settings["fields"] = self.settings.get("fields", types)  # The variant sets `ngrams`.
        return Spec.parse(settings)

    def over(self, stored: Spec) -> Spec:
        """Give the spec for a model that holds counts, refusing one that counts differently."""
        spec = Spec.parse(self._settings_over(stored), like=stored)
        if differences := spec.differences(stored):
            raise SpecError(
                f"this spec counts differently from the model's: {'; '.join(differences)}. "
                "Use another model name, or drop this model and learn again."
            )
        return spec

    def _settings_over(self, stored: Spec) -> dict[str, Any]:
        if self.whole is None:
            return stored.settings() | self.settings
        kept = {key: value for key, value in stored.settings().items() if key in RETENTION}
        return kept | self.whole | self.settings
