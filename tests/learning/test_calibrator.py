from collections import Counter

import numpy as np
import pytest

from stream_nb.learning.calibrator import SAMPLE_SLACK
from stream_nb.model.calibration import Fit
from stream_nb.model.class_mix import represents
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Store
from tests.learning.helpers import teacher_of


def run(store: Store, variant: str = "weighted", **classes: int) -> Fit | None:
    """Learn so many events of each class with a new trainer, and give the fit that it leaves."""
    teacher = teacher_of(store, variant=variant)
    labels = np.random.default_rng(0).permutation(list(Counter(classes).elements())).tolist()
    records = [({"text": f"{label} w{n % 7}"}, label) for n, label in enumerate(labels)]
    for start in range(0, len(records), 64):
        teacher.teach(*records[start : start + 64])
    teacher.trainer.calibrate()
    return store.replica().predictor().calibration


@pytest.mark.parametrize("variant", ["weighted", "nbsvm"])
@pytest.mark.parametrize(("first", "second"), [(1700, 400), (120, 900)])
def test_a_run_of_one_class_does_not_calibrate_a_model_of_two(variant, first, second):
    store = MemoryStore()
    run(store, variant, ham=first)
    assert run(store, variant, spam=second) is None


def test_a_fit_is_kept_then_withdrawn_then_replaced_as_a_new_class_grows(reach):
    fit = run(reach(), ham=300, spam=300)
    assert fit
    assert run(reach(), news=20) == fit
    assert run(reach(), news=280) is None
    assert reach().replica().calibration is None
    assert run(reach(), ham=90, spam=80, news=70).events == 1140


def test_a_fit_is_withdrawn_once_small_runs_have_doubled_the_model():
    store = MemoryStore()
    fit = run(store, ham=150, spam=150)
    assert [run(store, ham=60, spam=60) for _ in range(3)] == [fit, fit, None]


@pytest.mark.parametrize("classes", [2, 77, 5000])
def test_sampling_noise_is_allowed_for(classes):
    model = {str(n): 1000 for n in range(classes)}
    sample = Counter(np.random.default_rng(0).choice(list(model), 2000).tolist())
    assert represents(sample, model, SAMPLE_SLACK)
