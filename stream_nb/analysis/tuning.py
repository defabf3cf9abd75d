"""Choose a variant and α by cross-validation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from stream_nb.analysis.sampling import Sample, sample
from stream_nb.errors import StreamNBError
from stream_nb.kernels.types import Ints
from stream_nb.learning.labels import Labelled
from stream_nb.learning.local import LocalModel
from stream_nb.model import fitting
from stream_nb.model.events import Event
from stream_nb.model.scores import Scorer, Weights, batches
from stream_nb.model.tables import Tables
from stream_nb.spec import Overrides, Spec
from stream_nb.variants import VARIANTS

FOLDS = 4

Example = tuple[Event, str]


class Result(NamedTuple):
    spec: Spec
    accuracy: float


def candidates(overrides: Overrides) -> list[Spec]:
    """List the specs to try, in order of preference. A single setting fixes its value."""
    base, settings = overrides.fresh(), (overrides.whole or {}) | overrides.settings
    types = {field.type for field in base.fields.values()}
    variants = [base.variant]
    if "variant" not in overrides.settings and types & {"text", "tokens"}:  # Others score alike.
        variants = [name for name in VARIANTS if VARIANTS[name].reversible or not base.window]

    def alphas(variant: str) -> Iterable[float]:
        if "alpha" in overrides.settings or types == {"number"}:
            return [base.smoothing]
        return dict.fromkeys([VARIANTS[variant].alpha, *VARIANTS[variant].alphas])

    return [
        Spec.parse(settings | {"variant": variant, "alpha": alpha})
        for variant in variants
        for alpha in alphas(variant)
    ]


def examples(rows: Iterable[Labelled], spec: Spec, most: int) -> Sample[Example]:
    """Sample the events that count once corrections and retractions have had their say."""
    drawn, merged = sample(rows, most, lambda row: row.key(spec))
    chosen = [(row.event, row.label) for row in drawn if row.label and not row.bare]
    if len(chosen) < 2 * FOLDS or len({label for _, label in chosen}) < 2:
        raise StreamNBError(f"tuning needs at least {2 * FOLDS} events, in two classes or more")
    return Sample(chosen, merged)


def cross_validate(specs: Sequence[Spec], examples: Sequence[Example]) -> Iterator[Result]:
    """Yield each spec's accuracy as it becomes known, not in the order given."""
    fold = np.random.default_rng(0).permutation(len(examples)) % FOLDS
    folds = [list(compress(examples, fold == number)) for number in range(FOLDS)]
    for group in _counting_alike(specs):
        if not group[0].formula.reversible:
            for spec in group:
                right = 0
                for number, held in enumerate(folds):
                    rest = compress(examples, fold != number)
                    right += _right(spec, _descended(spec, rest), held)
                yield Result(spec, right / len(examples))
        else:
            rights = _right_on_shared_counts(group, folds)
            yield from map(Result, group, (rights / len(examples)).tolist())


def best(results: Iterable[Result], specs: Sequence[Spec]) -> Result:
    """Give the most accurate result. A tie goes to the spec that is listed first."""
    return min(results, key=lambda result: (-result.accuracy, specs.index(result.spec)))


def proposal(overrides: Overrides, spec: Spec) -> dict[str, Any]:
    """Give what the user asked for, with this spec's variant and α, as plain data."""
    asked = {"label": spec.label, "fields": {"text": "text"}} | (overrides.whole or {})
    return asked | overrides.settings | {"variant": spec.variant, "alpha": spec.smoothing}


def _counting_alike(specs: Sequence[Spec]) -> list[list[Spec]]:
    groups: list[list[Spec]] = []
    for spec in specs:
        if alike := [group for group in groups if not spec.differences(group[0])]:
            alike[0].append(spec)
        else:
            groups.append([spec])
    return groups


def _right_on_shared_counts(specs: Sequence[Spec], folds: Sequence[Sequence[Example]]) -> Ints:
    """Add up all the folds, take each out in turn, and read the rest under every spec."""

    tables, deltas, packed = Tables(specs[0]), [], []
    for fold in folds:
        events, labels = zip(*fold, strict=True)
        bag, places = tables.encode(events, learn=True), range(len(fold))
        deltas.append(tables.count(bag, places, labels, [1] * len(fold)))
        packed.append(Counter(zip(tables.pack(bag, places), labels, strict=True)))
        tables.add(deltas[-1])
    right, everything = np.zeros(len(specs), np.int64), sum(packed, Counter())
    for fold, delta, held_out in zip(folds, deltas, packed, strict=True):
        tables.add(-delta)
        rest = [fitting.Example(*example, n) for example, n in (everything - held_out).items()]
        for place, spec in enumerate(specs):
            fit = (
                fitting.finished(fitting.fit(spec, tables, rest))
                if spec.formula.fitted_words
                else None
            )
            right[place] += _right(spec, tables, fold, fit.weights if fit else None)
        tables.add(delta)
    return right


def _descended(spec: Spec, examples: Iterable[Example]) -> Tables:
    model = LocalModel(Overrides(spec.settings()))
    model.learn_many(Labelled(*example) for example in examples)
    return model.predictor(calibrated=False).tables


def _right(
    spec: Spec, tables: Tables, examples: Sequence[Example], weights: Weights | None = None
) -> int:
    right, scorer = 0, Scorer(spec, tables, weights)
    for batch in batches(examples, tables):
        events, labels = zip(*batch, strict=True)
        scores = scorer.scores(tables.encode(events))
        right += int(
            (np.array(scores.classes, object)[scores.best] == np.array(labels, object)).sum()
        )
    return right
