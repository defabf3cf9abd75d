"""A valid spec. docs/reference/spec.md describes each key.

*Settings* are a spec as plain data, as TOML gives it. Some decide what is *counted*, and cannot
change once a model has learned something; `differences` lists those. The rest only read counts.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from stream_nb import limits
from stream_nb.counts.scopes import qualified
from stream_nb.errors import SpecError, StreamNBError
from stream_nb.fields import FIELD_TYPES, Field
from stream_nb.fields.counted import Counted
from stream_nb.fields.tag_sets import as_tags, by_tag, listed
from stream_nb.fields.values import NORMALISATION, as_label
from stream_nb.spec.relabel import BY_CLASS, in_one_step, with_class_names
from stream_nb.spec.shards import Shard
from stream_nb.spelling import near_name
from stream_nb.variants import VARIANTS, Variant

Positive = Annotated[float, Meta(ge=1e-10, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(min_length=1)]

MOST_FIELDS = 10_000
MOST_EMBEDDED = 256
MOST_FOR_TAGS = 32  # fields
_UNITS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


def milliseconds(duration: str) -> int:
    """Measure a duration such as `90s`, `10m`, `24h`, `30d` or `2w`."""
    match = re.fullmatch(r"([1-9]\d{0,8}) ?([smhdw])", duration)
    if not match:
        raise ValueError(f"{duration!r} is not a duration such as '90s', '10m', '24h' or '30d'")
    return int(match[1]) * _UNITS[match[2]]


class Authority(Struct, frozen=True, forbid_unknown_fields=True):
    """Where a record names the source of its label. Later sources outrank earlier ones."""

    path: Name
    order: Annotated[list[Name], Meta(min_length=1, max_length=100)]


class Spec(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, dict=True):
    """Build one with `parse`, or read a model's with `stored`."""

    label: Name = "label"
    id: Name | Annotated[list[Name], Meta(min_length=1, max_length=32)] | bool = "id"
    scope: Name | None = None
    shard: str | None = None
    multilabel: bool = False
    label_separator: Name | None = None
    classes: Annotated[list[Name], Meta(max_length=limits.CLASSES)] | None = None
    relabel: dict[Name, Name | bool] | None = None  # old name to new; false retires a class
    relabel_within: dict[Name, dict[Name, Name | bool]] | None = None  # each scope's own
    missing: list[str] = msgspec.field(
        default_factory=lambda: ["NA", "N/A", "#N/A", "NULL", "\\N", "NaN"]
    )
    normalisation: Literal[1, 2] = 2  # the edition of the rules that give a value its one spelling
    variant: str = "stacked"
    alpha: Positive | None = None
    prior: Literal["learned", "uniform"] | dict[str, Positive] | None = None
    crosses: bool = False
    sample: bool = True
    balance: Share = 0.0
    min_confidence: Share = 0.0
    thresholds: dict[str, Share] | None = None
    fallback: Name | None = None
    max_novelty: Share | None = None
    identity: Literal["id+content", "id"] = "id+content"
    order: Name | None = None
    authority: Authority | None = None
    window: str | Annotated[int, Meta(gt=0)] | None = None
    time: Name | None = None
    corrections: str | bool = "30d"
    corrections_mb: Positive = 1024
    counted_mb: Positive = 1024
    remember: str | None = None
    remember_mb: Positive = 256
    label_wait: str = "10m"
    budget: Annotated[int, Meta(gt=0)] = 10_000_000
    fields: dict[str, Field] = {}

    @classmethod
    def parse(cls, settings: Mapping[str, Any], *, like: Self | None = None) -> Self:
        """Check plain data, as TOML gives it.

        A field takes the options that it leaves out from its namesake in `like`, if there is one.
        """
        settings = dict(settings)
        fields, inherited = settings.pop("fields", {"text": "text"}), like.fields if like else {}
        if isinstance(parts := settings.get("id"), list | tuple) and len(parts) == 1:
            settings["id"] = parts[0]
        if settings.get("remember") is False:
            del settings["remember"]
        if settings.get("remember") and settings.get("corrections", True):
            settings.setdefault("identity", "id")  # A label that is only an id has no content.
        try:
            spec = msgspec.convert(with_class_names(settings), cls)
            spec._check_variant()
            spec = replace(
                spec,
                fields={
                    name: spec._field(name, options).settled(spec.formula, inherited.get(name))
                    for name, options in sorted(_by_name(fields).items())
                },
            )
            spec._check_names()
            spec._check_needs()
            spec._check_tags()
            spec._check_scoping()
        except ValueError as error:
            raise SpecError(f"invalid spec: {str(error).replace('$.', '')}") from None
        return spec

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> Self:
        """Read what `to_json` gave. An option that is absent came later, and so was off."""
        all_off = {"fold": False, "mask": []}
        fields = {
            name: (all_off if options.get("type") == "text" else {}) | options
            for name, options in _by_name(settings.get("fields")).items()
        }
        first = {"missing": [], "identity": "id+content", "normalisation": 1}
        return cls.parse({**first, **settings, "fields": fields})

    def settings(self) -> dict[str, Any]:
        """Give the plain data that `parse` reads."""
        plain = msgspec.json.decode(msgspec.json.encode(self))
        for options in plain["fields"].values():
            options.pop(NORMALISATION, None)
        plain["multilabel"] = self.multilabel or None
        return {key: value for key, value in plain.items() if value is not None}

    def to_json(self) -> str:
        """Give what a store keeps.

        A release refuses a key that it does not know. So each later key is left out where the
        model does without it, and a model stays readable by every release that would read it right.
        """
        settings = self.settings()
        if self.normalisation == 1:
            del settings["normalisation"]
        return msgspec.json.encode(settings).decode()

    @cached_property
    def formula(self) -> Variant:
        return VARIANTS[self.variant]

    @cached_property
    def own_shard(self) -> Shard | None:
        return None if self.shard is None else Shard.parse(self.shard)

    @property
    def smoothing(self) -> float:
        return self.alpha or self.formula.alpha

    @property
    def class_prior(self) -> str | dict[str, float]:
        return self.prior or self.formula.prior

    @property
    def id_paths(self) -> list[str]:
        """List where the id's parts are. Most ids have one."""
        if isinstance(self.id, bool):
            return []
        return [self.id] if isinstance(self.id, str) else self.id

    @property
    def names(self) -> list[str]:
        """List what is read from an event: the label, the fields, and last any id."""
        source = self.authority.path if self.authority else None
        others = self.scope, self.order, self.time, source, *self.id_paths
        return list(dict.fromkeys([self.label, *self.fields, *filter(None, others)]))

    @property
    def by_class(self) -> dict[str, dict[str, float]]:
        """Give the settings that are tables of classes."""
        settings = {key: getattr(self, key) for key in BY_CLASS}
        return {key: table for key, table in settings.items() if isinstance(table, dict)}

    def read_label(self, value: object) -> str:
        """Give a label's one spelling, which for tags is that of their set."""
        return as_tags(value, self.label_separator) if self.multilabel else as_label(value)

    def as_written(self, label: str) -> str | list[str]:
        """Give a label that `read_label` spelled as a record has it."""
        return listed(label) if self.multilabel else label

    def parts_of(self, label: object) -> list[Any]:
        """Give a label's tags as they came, or else the label alone."""
        return listed(label, self.label_separator) if self.multilabel else [label]

    def by_name(self, events: Mapping[str, int]) -> Mapping[str, int]:
        """Give a model's events by the names that users know: by tag, if its classes are sets."""
        return by_tag(events) if self.multilabel else events

    def within(self, scope: str) -> Self:
        """Give the spec of a model that would be this scope's alone."""
        relabel = self.relabel
        if own := (self.relabel_within or {}).get(scope):  # It beats an entry for every scope.
            shared = {old: new for old, new in (relabel or {}).items() if old not in own.values()}
            relabel = in_one_step(shared | own)
        return replace(self, scope=None, shard=None, relabel=relabel, relabel_within=None)

    def unsharded(self) -> Self:
        """Give a spec that reads the events of every shard, as a topic or a file holds them."""
        return replace(self, shard=None)

    @cached_property
    def own_relabel(self) -> dict[str, str | bool]:
        """Give `relabel_within` as one table of qualified names."""
        return {
            qualified(scope, old): new and qualified(scope, str(new))
            for scope, own in (self.relabel_within or {}).items()
            for old, new in own.items()
        }

    @cached_property
    def abstains(self) -> bool:
        """Whether a trained model may give no label, or another than its likeliest."""
        return bool(self.min_confidence or self.thresholds or self.max_novelty is not None)

    @property
    def facets(self) -> list[Field]:
        return [facet for field in self.fields.values() for facet in field.facets()]

    @cached_property
    def scores_by_fit(self) -> bool:
        """Whether a fit changes the scores themselves."""
        return bool(self.formula.fitted_words) or any(facet.vector_size for facet in self.facets)

    @cached_property
    def needs_fit(self) -> bool:
        """Whether a fit changes labels, and not only their confidence."""
        return bool(self.scores_by_fit or self.balance or self.abstains)

    @cached_property
    def is_repeatable(self) -> bool:
        """Whether an event's counts can be worked out again, exactly, from the event."""
        return all(facet.is_repeatable for facet in self.facets)

    @cached_property
    def keeps_contents(self) -> bool:
        """Whether the store keeps what was counted of each event that the ledger follows."""
        return self.identity == "id" or not self.is_repeatable

    def at_once(self, events: int) -> int:
        """Limit a worker's batch. An encoder takes milliseconds an event, and polls must go on."""
        return events if self.is_repeatable else min(events, MOST_EMBEDDED)

    def load(self) -> None:
        """Load any encoders now, and not with the first event."""
        for facet in self.facets:
            facet.load()

    @cached_property
    def fit_settings(self) -> list[Any]:
        """The settings on which a fit depends."""
        balance = [self.balance] if self.balance else []
        return [self.variant, self.smoothing, self.class_prior, *balance]

    def differences(self, stored: Self) -> list[str]:
        """Describe each way in which this spec would count differently from the stored one."""
        ours, theirs = self._counting(), stored._counting()
        windows = self.window, stored.window
        if len({milliseconds(w) if isinstance(w, str) else (w,) for w in windows}) == 1:
            ours["window"] = theirs["window"]
        return [
            f"{key} is {theirs.get(key, 'absent')} in the model, {ours.get(key, 'absent')} here"
            for key in {**theirs, **ours}
            if ours.get(key) != theirs.get(key)
        ]

    def check_classes(self, stored: Self, events: Mapping[str, int]) -> None:
        """Refuse a table that is not the stored one, and misspells one of a model's classes."""
        classes = {} if self.scope else stored.by_name(events)  # A hint would name a tenant's.
        for key, table in self.by_class.items():
            for name in table if table != stored.by_class.get(key) else ():
                if name not in classes and (near := near_name(name, sorted({*classes} - {*table}))):
                    raise SpecError(
                        f"`{key}` names the class {name!r}, which the model does not have; did "
                        f"you mean {near!r}? If both are classes, list both."
                    )

    def check_scope(self, scope: str | None) -> None:
        """Refuse a request for one scope, if there are none or it is another shard's."""
        if scope and not self.scope:
            raise StreamNBError("the model's spec has no `scope`, so leave --scope out")
        if scope and self.own_shard:
            self.own_shard.check(scope)

    def _counting(self) -> dict[str, str]:
        return {
            "label": repr(self.label),
            "scope": repr(self.scope) if self.scope else "absent",
            "shard": self.shard or "absent",
            "multilabel": "on" if self.multilabel else "off",
            "id": repr(self.id) if self.id else "absent",
            "identity": repr(self.identity),
            "normalisation": str(self.normalisation),
            "order": repr(self.order) if self.order else "absent",
            "authority": str(msgspec.to_builtins(self.authority) or "absent"),
            "the variant's counting": self.formula.counting,
            "crosses": "on" if self.crosses else "off",
            "window": str(self.window or "absent"),
            "time": repr(self.time) if self.time else "absent",
        } | {f"field {name!r}": field.counting for name, field in self.fields.items()}

    def _field(self, name: str, options: dict[str, Any]) -> Field:
        if not isinstance(type := options.get("type"), str) or type not in FIELD_TYPES:
            raise ValueError(f"field {name!r} has the type {type!r}; use {', '.join(FIELD_TYPES)}")
        if NORMALISATION in FIELD_TYPES[type].__struct_encode_fields__:
            options = options | {NORMALISATION: self.normalisation}
        try:
            return msgspec.convert(options, FIELD_TYPES[type])
        except ValueError as error:
            raise ValueError(f"in the {type} field {name!r}: {error}") from None

    def _check_variant(self) -> None:
        if self.variant not in VARIANTS:
            raise ValueError(f"no variant is called {self.variant!r}; use {', '.join(VARIANTS)}")
        if self.window and not self.formula.reversible:
            raise ValueError(
                f"{self.variant} cannot take an event back out of its weights, so no `window`"
            )
        if self.prior == {}:
            raise ValueError("`prior` gives no class a weight")

    def _check_names(self) -> None:
        if self.id is True:
            raise ValueError("`id` is where the id is, or false")
        if self.classes and self.relabel:
            for new in {*self.relabel.values()} - {*self.classes, False}:
                raise ValueError(f"`relabel` leads to {new!r}, which `classes` does not list")
        if self.label in self.fields:
            raise ValueError(f"{self.label!r} is the label, so it cannot also be a field")
        if len(set(self.id_paths)) < len(self.id_paths):
            raise ValueError("`id` names one of its parts twice")
        if self.label in self.id_paths:
            raise ValueError(f"{self.label!r} is the label, so it cannot also be the id")

    def _check_needs(self) -> None:
        if self.corrections is True:
            raise ValueError("`corrections` is a duration such as '30d', or false")
        for duration in (self.window, self.corrections, self.remember, self.label_wait):
            if isinstance(duration, str):
                milliseconds(duration)
        if self.time and not isinstance(self.window, str):
            raise ValueError('`time` needs a `window` of time, such as "60d"')
        needs_the_ledger = self.identity == "id" or self.order or self.authority
        if needs_the_ledger and not (self.id and self.corrections):
            raise ValueError(
                '`identity = "id"`, `order` and `authority` need an `id`, and `corrections`'
            )
        if self.abstains and not self.sample:
            raise ValueError("`min_confidence`, `thresholds` and `max_novelty` need the `sample`")

    def _check_tags(self) -> None:
        if not self.multilabel:
            if self.label_separator:
                raise ValueError("`label_separator` needs `multilabel = true`")
            return
        refused = {
            f"the variant {self.variant}": (self.variant != "stacked", "makes classes compete"),
            "`alpha`": (self.alpha, "has no part in the formula for tags"),
            "`prior`": (self.prior, "shares one chance among classes; use `thresholds`"),
            "`balance`": (self.balance, "chooses between classes; use `thresholds`"),
            "`fallback`": (self.fallback, "replaces a doubtful class, but no tags is an answer"),
            "`max_novelty`": (self.max_novelty is not None, "measures an event by its one class"),
            "`crosses`": (self.crosses, "would give each tag too many weights to fit"),
        }
        for what, (is_set, reason) in refused.items():
            if is_set:
                raise ValueError(f"`multilabel` cannot be used with {what}, which {reason}")
        self._check_counted("multilabel")
        if len(self.fields) > MOST_FOR_TAGS:
            raise ValueError(f"`multilabel` takes at most {MOST_FOR_TAGS} fields")

    def _check_scoping(self) -> None:
        if self.own_shard and not self.scope:
            raise ValueError("`shard` divides the scopes, so it needs `scope`")
        if not self.scope:
            if self.relabel_within:
                raise ValueError("`relabel_within` needs `scope`")
            return
        if self.scope == self.label or self.scope in self.fields:
            raise ValueError(f"{self.scope!r} is the scope, so it is neither the label nor a field")
        if not self.formula.takes_scopes:
            others = ", ".join(name for name, v in VARIANTS.items() if v.takes_scopes)
            raise ValueError(f"{self.variant} reads a whole model, so no `scope`; use {others}")
        self._check_counted("scope")

    def _check_counted(self, key: str) -> None:
        for name, field in self.fields.items():
            if not all(issubclass(facet.evidence, Counted) for facet in field.facets()):
                raise ValueError(
                    f"`{key}` scores counted features, not numbers or vectors as in {name!r}; "
                    "use `binned` for a number, and text without `embed`"
                )


def _by_name(fields: object) -> dict[str, dict[str, Any]]:
    shape = Annotated[dict[Name, str | dict[str, Any]], Meta(min_length=1, max_length=MOST_FIELDS)]
    try:
        given = msgspec.convert(fields, shape)
    except ValueError as error:
        raise ValueError(f"in `fields`: {error}") from None
    return {name: {"type": f} if isinstance(f, str) else f for name, f in given.items()}
