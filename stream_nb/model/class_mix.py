"""Tell whether some events are spread over the classes as a model's are."""

from collections.abc import Mapping

import numpy as np


def represents(sample: Mapping[str, int], model: Mapping[str, int], slack: float) -> bool:
    """Compare two counts of events by class, beyond what drawing at random would explain.

    Classes that the sample lacks may hold `slack` of the model's events, and twice that share of
    the sample may be in other classes than the model's mix would put it.

    >>> represents({"ham": 850, "spam": 150}, {"ham": 8700, "spam": 1300}, 0.05)
    True
    >>> represents({"ham": 1000}, {"ham": 8700, "spam": 1300}, 0.05)
    False
    """
    size = max(sum(sample.values()), 1)
    p = np.array(list(model.values())) / sum(model.values())
    found = np.array([sample.get(label, 0) for label in model]) / size
    absent, absent_by_chance = p[found == 0].sum(), (p * (1 - p) ** size).sum()
    astray = np.maximum(p - found, 0).sum()
    astray_by_chance = np.minimum(np.sqrt(p * (1 - p) / (2 * np.pi * size)), p).sum()
    return bool(absent - absent_by_chance <= slack and astray - astray_by_chance <= 2 * slack)
