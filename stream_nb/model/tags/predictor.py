"""Turn the tags' scores into predictions: each tag is given if it reaches its own threshold."""

from itertools import islice
from typing import Any, cast

import numpy as np

from stream_nb.fields.tag_sets import spelled
from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.events import Events
from stream_nb.model.explanation import Contribution, Explanation
from stream_nb.model.predictions import Predictions
from stream_nb.model.predictor import EXPLAINED, Predictor
from stream_nb.model.scores import Scores
from stream_nb.model.tags.by_tag import Tags
from stream_nb.model.tags.scores import TagFunction, TagScores
from stream_nb.spec import Spec

THRESHOLD = 0.5
NEAR = 1.5  # A tag is `unsure` while its odds are within this factor of its threshold's.


def thresholds_of(spec: Spec, tags: list[str]) -> Floats:
    given = spec.thresholds or {}
    return np.array([given.get(tag, spec.min_confidence or THRESHOLD) for tag in tags])


class TagPredictor(Predictor, frozen=True):
    """Where `Predictor` gives a class, this gives the spelling of a set of tags."""

    @property
    def function(self) -> TagFunction:
        weights = self.calibration.weights if self.calibration else None
        return cast(TagFunction, self.functions.get(self.spec, self.tables, weights, TagFunction))

    def labels(self, events: Events) -> list[str | None]:
        return [None if tags is None else spelled(tags) for tags in self.tags(events)]

    def tags(self, events: Events) -> list[list[str] | None]:
        """Give each event's tags, best first, or None if the model cannot predict yet."""
        found: list[list[str] | None] = [None] * len(events.ids)
        if self.untrained:
            return found
        if not self.spec.scope:
            return [tags for scores in self.scored(events) for tags in self._reaching(scores)]
        for places, scores in self._grouped(events):
            for place, tags in zip(places, self._reaching(scores), strict=True):
                found[place] = tags
        return found

    def choose(self, scores: Scores) -> tuple[Ints, Floats]:
        return scores.best, self.probabilities(scores).max(axis=1)

    def novelty(self, scores: Scores) -> None:
        return None

    def probabilities(self, scores: Scores) -> Floats:
        return cast(TagScores, scores).chances

    def explanations(self, scores: Scores, event: int, tags: list[str]) -> list[Explanation]:
        """The margin is the tag's log-odds."""
        numbers, found = list(map(_tags_of(scores, event).index, tags)), []
        margins = self.function.margins(scores.bag.only(np.array([event])), numbers)
        for tag, number, (prior, weights) in zip(tags, numbers, margins, strict=True):
            weights.sort(key=lambda part: (-abs(part[2]), part[1]))
            parts, margin = (
                [Contribution(*each) for each in weights],
                scores.sums.item(event, number),
            )
            rest = margin - prior - sum(part.weight for part in parts)
            favour, against = [p for p in parts if p.weight > 0], [p for p in parts if p.weight < 0]
            found.append(Explanation(tag, f"not {tag}", margin, prior, rest, favour, against))
        return found

    def explanation(self, scores: Scores, event: int, name: str | None = None) -> Explanation:
        name = name or _tags_of(scores, event)[scores.best[event]]
        return self.explanations(scores, event, [name])[0]

    def _thresholds(self, scores: TagScores) -> Floats:
        """Give events × tags, or what broadcasts to that."""
        lists, usual = scores.tags.lists, self.spec.min_confidence or THRESHOLD
        least = np.full(scores.tags.known.shape, usual)
        if self.spec.thresholds:
            for row, tags in zip(least, lists, strict=True):
                row[: len(tags)] = thresholds_of(self.spec, tags)
        least[~scores.tags.known] = 1
        return np.asarray(scores.tags.by_event(least, len(scores.bag)))

    def _reaching(self, scores: Scores) -> list[list[str]]:
        assert isinstance(scores, TagScores)
        chances = scores.chances
        return _listed(scores.tags, chances, chances >= self._thresholds(scores))

    def _decided(self, ids: list[Any], scores: Scores, top: int, explain: bool) -> Predictions:
        assert isinstance(scores, TagScores)
        among, chances, least = scores.tags, scores.chances, self._thresholds(scores)
        given = _listed(among, chances, chances >= least)
        ours, theirs = chances * (1 - least), least * (1 - chances)
        unsure = _listed(among, chances, (ours < NEAR * theirs) & (theirs < NEAR * ours))
        last = min(top, chances.shape[1]) - 1
        is_shown = (chances >= least) | (chances >= -np.partition(-chances, last)[:, last, None])
        is_shown &= among.by_event(among.known, len(ids))
        pairs = zip(*_ranked(among, chances, is_shown), strict=True)
        maps = [dict(islice(pairs, size)) for size in is_shown.sum(axis=1).tolist()]

        best = [tags[0] if tags else None for tags in given]
        confidence = [tag and each[tag] for tag, each in zip(best, maps, strict=True)]
        about = self.calibration is not None, self.name, self.version, self.epoch, 0, scores.classes
        made = Predictions(
            *about, ids, best, confidence, scores.evidence.tolist(), [None] * len(ids)
        )
        for place, (tags, confidences, near) in enumerate(zip(given, maps, unsure, strict=True)):
            if len(confidences) > max(top, len(tags)):  # Some are tied, or have high thresholds.
                kept = {*tags, *islice(confidences, top)}
                confidences = {tag: p for tag, p in confidences.items() if tag in kept}
            extras = made.extras[place] = dict[str, Any](labels=tags, confidences=confidences)
            if near:
                extras["unsure"] = near
            if explain:
                whole = self.explanations(scores, place, tags or [next(iter(confidences))])
                why = [each.shortened(EXPLAINED) for each in whole]
                extras["explanation"], extras["explanations"] = why[0], dict(zip(tags, why))  # noqa: B905
        return made

    def _abstentions(self, ids: list[Any], reason: str) -> Predictions:
        made = Predictor._abstentions(self, ids, reason)
        for extras in made.extras.values():
            extras |= {"labels": None, "confidences": {}}
        return made


def _tags_of(scores: Scores, event: int) -> list[str]:
    tags = cast(TagScores, scores).tags
    return tags.lists[int(tags.runs(np.array([event]))[0])]


def _ranked(among: Tags, chances: Floats, chosen: Any) -> tuple[list[str], list[float]]:
    """List some tags and their chances, event by event, and the likeliest first."""
    events, tags = np.nonzero(chosen)
    values = chances[events, tags]
    order = np.lexsort((-values, events))
    return among.named(events, tags[order]), values[order].tolist()


def _listed(among: Tags, chances: Floats, chosen: Any) -> list[list[str]]:
    tags = iter(_ranked(among, chances, chosen)[0])
    return [list(islice(tags, size)) for size in chosen.sum(axis=1).tolist()]
