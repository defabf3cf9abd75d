"""List the specs that `tune` compares."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from stream_nb.analysis.guess import has_markup
from stream_nb.fields import Text
from stream_nb.fields.counted import MOST_CROSSED, Categories, Words
from stream_nb.model.events import Event
from stream_nb.spec import Overrides, Spec
from stream_nb.variants import VARIANTS


class Candidate(NamedTuple):
    name: str  # the variant, and the options that are on
    settings: dict[str, Any]  # what the user asked for, with the tuned settings over it
    spec: Spec


def candidates(overrides: Overrides, events: Sequence[Event]) -> list[Candidate]:
    """List them in order of preference. `--variant` or `--alpha` fixes that setting.

    Each variant is tried with the spec's own features, and the first with the others that apply.
    """
    base, fixed = overrides.fresh(), overrides.settings
    asked = {"label": base.label, "fields": {"text": "text"}} | (overrides.whole or {}) | fixed
    kinds = {field.evidence for field in base.fields.values()}
    variants = [name for name, each in VARIANTS.items() if each.reversible or not base.window]
    if "variant" in fixed:
        variants = [base.variant]
    elif Words not in kinds:  # They differ only in whether weights are fitted.
        variants = ["stacked", "weighted"]

    def alphas(name: str) -> Sequence[float]:
        variant = VARIANTS[name]
        if "alpha" in fixed or not kinds & {Words, Categories}:
            return [base.smoothing]
        is_slow = variant.fitted_words or not variant.reversible
        others = () if is_slow and len(variants) > 1 else variant.alphas
        return list(dict.fromkeys([variant.alpha, *others]))

    listed = [asked | {"variant": name, "alpha": a} for name in variants for a in alphas(name)]
    listed[1:1] = _other_features(listed[0], events)
    found = [Candidate(_name(spec := Spec.parse(each)), each, spec) for each in listed]
    if any(isinstance(field, Text) and field.embed for field in base.fields.values()):
        # Each other way of counting would embed the sample again, which takes minutes.
        return [each for each in found if not each.spec.differences(found[0].spec)]
    return found


def _other_features(settings: dict[str, Any], events: Sequence[Event]) -> Iterator[dict[str, Any]]:
    """Turn `rich`, `html` and `crosses` the other way, in each combination."""
    spec = Spec.parse(settings)
    columns = dict(zip(spec.fields, zip(*(e.content for e in events), strict=True), strict=True))
    texts = {name: field for name, field in spec.fields.items() if isinstance(field, Text)}
    marked_up = {n: f for n, f in texts.items() if has_markup(list(filter(None, columns[n])))}
    categories = sum(field.evidence is Categories for field in spec.fields.values())
    can_cross = bool(spec.formula.fitted_categories) and 2 <= categories <= MOST_CROSSED
    choices = ([False, True] if applies else [False] for applies in (texts, marked_up, can_cross))
    for rich, html, crosses in list(product(*choices))[1:]:
        fields = dict(settings["fields"])
        for option, chosen in ("rich", texts if rich else {}), ("html", marked_up if html else {}):
            is_on = any(getattr(field, option) for field in chosen.values())
            for name in chosen:
                options = {"type": "text"} if fields[name] == "text" else fields[name]
                fields[name] = options | {option: not is_on}
        yield settings | {"fields": fields} | ({"crosses": not spec.crosses} if crosses else {})


def _name(spec: Spec) -> str:
    texts = [field for field in spec.fields.values() if isinstance(field, Text)]
    options = {
        "rich": any(field.rich for field in texts),
        "html": any(field.html for field in texts),
        "crosses": spec.crosses and spec.formula.fitted_categories,
    }
    return " + ".join([spec.variant, *(name for name, is_on in options.items() if is_on)])
