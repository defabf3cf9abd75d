"""Decide whether a model's guess is good enough to be its label."""

from collections.abc import Iterator

import numpy as np

from stream_nb.kernels.types import Floats, Ints
from stream_nb.spec import Spec


def doubts(
    spec: Spec,
    classes: list[str],
    guesses: Ints,
    confidence: Floats | None,
    novelty: Floats | None,
) -> Iterator[tuple[int, str | None, str]]:
    """Yield each event whose guess does not stand: its place, its label instead, and the reason.

    `confidence` and `novelty` are None until they are fitted. Raw scores are far too sure of
    themselves, so no limit is applied to them: the model abstains.
    """
    thresholds = spec.thresholds or {}
    least = np.array([thresholds.get(label, spec.min_confidence) for label in classes])[guesses]
    is_novel = np.zeros(len(guesses), bool)
    if spec.max_novelty is not None:
        is_novel = ~is_novel if novelty is None else novelty > spec.max_novelty
    is_unsure = least > (0 if confidence is None else confidence)
    for place in np.flatnonzero(is_novel | is_unsure).tolist():
        guess = classes[guesses[place]]
        setting = f"the threshold for {guess!r}" if guess in thresholds else "min_confidence"
        if is_novel[place] and novelty is not None:
            yield place, None, f"the novelty is above max_novelty ({spec.max_novelty})"
        elif is_novel[place] or confidence is None:
            setting = "max_novelty" if is_novel[place] else setting
            yield place, None, f"the model is not calibrated yet, so {setting} cannot be applied"
        else:
            yield place, spec.fallback, f"the confidence is below {setting} ({least[place]})"
