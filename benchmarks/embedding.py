"""Print the accuracy that `embed` gives, as Markdown. Embedding takes some minutes.

python -m benchmarks.embedding [NAME ...]
"""

import random
import sys
from collections import defaultdict
from statistics import fmean

from sklearn.metrics import roc_auc_score

from benchmarks.data import dataset, labels_of, read_rows
from benchmarks.interfaces import ENCODER
from stream_nb import Classifier
from stream_nb.model.quality import Outcome, Quality
from stream_nb.text import encoder

RICH = {"type": "text", "rich": True}
FIELDS = {"`rich`": RICH, "with `embed`": RICH | {"embed": ENCODER}}
SHOTS, DRAWS = 5, 5


def judged(field, train, test):
    model = Classifier(fields={"text": field})
    model.learn_many(train, labels_of(train))
    pairs = zip(labels_of(test), model.predictions(test, top=1), strict=True)
    return model, Quality.of([Outcome(label, p.label, p.confidence) for label, p in pairs])


def few(train, seed):
    by_class = defaultdict(list)
    for row in train:
        by_class[row["label"]].append(row)
    draw = random.Random(seed)
    return [row for each in by_class.values() for row in draw.sample(each, SHOTS)]


def figures(data, field):
    model, quality = judged(field, data.train, data.test)
    yield "accuracy", quality.accuracy
    yield "ECE", quality.ece
    draws = [judged(field, few(data.train, seed), data.test)[1] for seed in range(DRAWS)]
    yield f"accuracy from {SHOTS} examples a class", fmean(draw.accuracy for draw in draws)
    if data.name == "clinc150":
        unknown = read_rows("clinc150.unknown", None)
        novelty = [p.novelty for p in model.predictions(data.test + unknown, top=1)]
        truth = [False] * len(data.test) + [True] * len(unknown)
        yield "AUROC of `novelty` for queries out of scope", roc_auc_score(truth, novelty)


def main(names):
    encoder.RECENT = 100_000  # so that no text is embedded twice
    print(f"| % | {' | '.join(FIELDS)} |\n|---|--:|--:|")
    for name in names:
        columns = [dict(figures(dataset(name, False), field)) for field in FIELDS.values()]
        for title in columns[0]:
            cells = " | ".join(f"{100 * column[title]:.1f}" for column in columns)
            print(f"| {name}: {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["banking77", "clinc150"])
