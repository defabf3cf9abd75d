import random

import pytest

from stream_nb import Classifier


@pytest.mark.parametrize("identity", ["id+content", "id"])
def test_predicting_after_each_label_learns_what_one_batch_does(identity):
    rng = random.Random(0)
    ids = [rng.choice([None, rng.randrange(150)]) for _ in range(300)]
    events = [{"id": id, "text": f"w{rng.randrange(3)} common"} for id in ids]
    labels = [rng.choice("ab") for _ in events]
    stepwise = Classifier(identity=identity)
    for done, (event, label) in enumerate(zip(events, labels, strict=True), 1):
        stepwise.learn_one(event, label)
        stepwise.predict_proba_one("common")
        if done % 50 == 0:
            at_once = Classifier(identity=identity)
            at_once.learn_many(events[:done], labels[:done])
            assert stepwise.predictor().tables.flat() == at_once.predictor().tables.flat()
