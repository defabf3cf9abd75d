"""Print the accuracy of each variant beside scikit-learn's batch classifiers, as Markdown.

    python -m benchmarks.accuracy [DATA_DIR]

DATA_DIR, or else STREAM_NB_DATA, is a folder of `<name>.{train,test}.jsonl.gz`.
"""

import argparse
import gzip
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from stream_nb.analysis.evaluation import Evaluation, Report
from stream_nb.analysis.propose import propose
from stream_nb.analysis.sampling import sample
from stream_nb.cli.specs import SAMPLE
from stream_nb.spec import Overrides
from stream_nb.variants import VARIANTS

TEXTS, TABLE = ("sms", "20news", "banking77", "rtpolarity"), "adult"
SOLVER = {"dual": True, "tol": 0.1, "max_iter": 2000, "random_state": 0}  # LIBLINEAR's own tol

Events = list[dict[str, Any]]
Figures = Iterator[tuple[str, float]]


def logistic_regression(C: float) -> Any:
    return OneVsRestClassifier(LogisticRegression(C=C, solver="liblinear", **SOLVER))


PEERS: dict[str, tuple[Callable[[float], Any], tuple[float, ...]]] = {
    "`MultinomialNB`": (lambda alpha: MultinomialNB(alpha=alpha), (0.01, 0.03, 0.1, 0.3, 1)),
    "`LogisticRegression`": (logistic_regression, (1, 10, 100)),
    "`LinearSVC`": (
        lambda C: LinearSVC(C=C, **SOLVER),
        (0.3, 1, 3),
    ),
}


def load(path: Path) -> Events:
    with gzip.open(path) as lines:
        return list(map(json.loads, lines))


def evaluate(settings: dict[str, Any], train: Events, test: Events) -> Report:
    """Do what `stream-nb evaluate TRAIN TEST` does."""
    evaluation = Evaluation(Overrides(settings))
    evaluation.learn(map(evaluation.read, train), testing=False)
    return evaluation.report(map(evaluation.read_test, test))


def ours(name: str, train: Events, test: Events) -> Figures:
    default = evaluate(
        propose(sample(train, SAMPLE).items).settings if name == TABLE else {}, train, test
    )
    yield "`weighted` (default)", default.accuracy
    yield "its calibration error (ECE)", default.ece
    for variant in VARIANTS:
        if name != TABLE and variant != "weighted":
            yield f"`{variant}`", evaluate({"variant": variant}, train, test).accuracy


def matrices(name: str, train: Events, test: Events) -> tuple[Any, Any]:
    """Give TF-IDF of words and pairs, or for the table one column for each rounded value."""
    if name == TABLE:
        columns = DictVectorizer(sparse=False).fit(map(rounded, train))
        x, x_test = (csr_array(columns.transform(map(rounded, part))) for part in (train, test))
        return x, x_test  # DictVectorizer's own sparse indices are too wide for LIBLINEAR.
    words = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2))
    weights = TfidfTransformer(sublinear_tf=True)
    x = weights.fit_transform(words.fit_transform(event["text"] for event in train))
    return x, weights.transform(words.transform(event["text"] for event in test))


def rounded(event: dict[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else f"{value:.2g}"
        for key, value in event.items()
        if value is not None and key not in ("id", "label")
    }


def peers(name: str, train: Events, test: Events) -> Figures:
    """Choose each one's α or C on a fifth of the training events, then fit it on them all."""
    x, x_test = matrices(name, train, test)
    y, y_test = ([event["label"] for event in events] for events in (train, test))
    x_fit, x_held, y_fit, y_held = train_test_split(x, y, test_size=0.2, random_state=0)
    for peer, (make, values) in PEERS.items():
        held_out = [make(value).fit(x_fit, y_fit).score(x_held, y_held) for value in values]
        best = values[held_out.index(max(held_out))]
        yield f"scikit-learn {peer}", make(best).fit(x, y).score(x_test, y_test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("STREAM_NB_DATA"))
    folder = parser.parse_args().data or parser.error("give DATA_DIR, or set STREAM_NB_DATA")
    names = (*TEXTS, TABLE)
    files = {n: [folder / f"{n}.{part}.jsonl.gz" for part in ("train", "test")] for n in names}
    if missing := [str(path) for pair in files.values() for path in pair if not path.exists()]:
        parser.error(f"missing: {', '.join(missing)}")

    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for name, pair in files.items():
        train, test = map(load, pair)
        for measure in (ours, peers):
            for row, figure in measure(name, train, test):
                rows[row][name] = f"{100 * figure:.1f}"
                print(f"{name}: {row} {figure:.2%}", file=sys.stderr)
    print(f"| Test accuracy, % | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for row, cells in rows.items():
        print(f"| {row} | {' | '.join(cells.get(name, '') for name in names)} |")


if __name__ == "__main__":
    main()
