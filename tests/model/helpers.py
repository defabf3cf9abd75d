"""Generated events, and short ways to learn and score them."""

import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner, Result

from stream_nb import Classifier
from stream_nb.cli import application

MIXED = {
    "text": "text",
    "title": {"type": "text", "ngrams": 1},
    "tags": "tokens",
    "plan": "category",
    "amount": "binned",
    "age": "number",
}


def generated(size: int, *, seed: int = 0, classes: int = 3) -> list[dict]:
    """Give events of overlapping, unequal classes, with a field of each type in `MIXED`."""
    random = np.random.default_rng(seed)
    shares = np.arange(2, classes + 2) / np.arange(2, classes + 2).sum()

    def words(c: int, most: int) -> list[str]:
        numbers = random.geometric(0.03, random.integers(1, most))
        return [f"w{n + 3 * c * (random.random() < 0.5)}" for n in numbers]

    return [
        {
            "id": f"{seed}-{place}",
            "label": f"c{c}",
            "text": " ".join(words(c, 12) + [f"mark{c}"] * (random.random() < 0.4)),
            "title": " ".join(words(c, 3)),
            "tags": words(c, 4),
            "plan": "abcd"[random.integers(3) + (c == 0)],
            "amount": float(random.integers(c, c + 9) * 100),
            "age": random.normal(30 + 2 * c, 4 + c),
        }
        for place, c in enumerate(random.choice(classes, size, p=shares).tolist())
    ]


def labels_of(events: list[dict]) -> list[str]:
    return [event["label"] for event in events]


def learned(events: list[dict], **spec) -> Classifier:
    model = Classifier(**spec)
    model.learn_many(events, labels_of(events))
    return model


def posteriors(model: Classifier, event) -> dict[str, float]:
    return model.predictions([event], top=10_000)[0].log_posteriors


def counts(model: Classifier) -> dict[str, dict[str, int]]:
    return model.predictor(calibrated=False).tables.flat()


def written(path: Path, events: list[dict]) -> Path:
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def command(*arguments: object, input: str | None = None) -> Result:
    """Run a command in this process. A `StreamNBError` is raised, not printed."""
    return CliRunner().invoke(
        application(), list(map(str, arguments)), input, catch_exceptions=False
    )


def evaluated(*arguments: object, input: str | None = None) -> dict:
    return json.loads(command("evaluate", *arguments, "--json", input=input).stdout)
