import pytest

from stream_nb import limits
from stream_nb.errors import BadEvent, Conflict, NoModel, SpecError
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import OFFSETS, Write
from tests.learning.helpers import Interrupted, teacher_of

FREE = {"text": "free"}, "spam"


def test_two_learners_that_start_together_make_one_model(reach):
    store, others = Interrupted(reach()), []
    store.before_next_write = lambda: others.append(teacher_of(reach()))
    first = teacher_of(store)
    for teacher in (first, *others):
        teacher.teach(FREE)
    assert first.classes == {"spam": 2}


def test_once_a_model_has_learned_only_settings_that_read_counts_can_change(reach):
    Trainer(reach(), Overrides(settings={"variant": "multinomial"}))
    teacher = teacher_of(reach(), variant="weighted")
    teacher.teach(FREE)
    with pytest.raises(SpecError, match="counts differently"):
        Trainer(reach(), Overrides(settings={"variant": "multinomial"}))
    Trainer(reach(), Overrides(settings={"alpha": 0.5}))
    assert not teacher.trainer.refresh()
    assert (teacher.trainer.reader.spec.alpha, teacher.classes) == (0.5, {"spam": 1})


def test_a_batch_whose_offsets_have_moved_is_not_learned(reach):
    teacher = teacher_of(reach())

    def learn() -> None:
        moving = Write({OFFSETS: {"labels:0": None}}, put={OFFSETS: {"labels:0": "1"}})
        teacher.trainer.learn([teacher.lesson(*FREE)], moving)

    learn()
    with pytest.raises(Conflict):
        learn()
    assert teacher.classes == {"spam": 1}


def test_a_callers_guard_on_meta_holds_beside_the_trainers_own(reach):
    teacher = teacher_of(reach())
    with pytest.raises(Conflict):
        teacher.trainer.learn([teacher.lesson(*FREE)], Write({"meta": {"caught_up": "1"}}))
    assert teacher.classes == {}


def test_nothing_is_written_to_an_imported_model_until_the_learner_has_noticed(reach):
    teacher, operator = teacher_of(reach(), budget=1), reach()
    teacher.trainer.learn([teacher.lesson({"text": "over budget"}, "spam")])
    operator.restore(operator.snapshot(), overwrite=True)
    imported = operator.snapshot()
    with pytest.raises(Conflict):
        teacher.teach(FREE)
    assert not teacher.trainer.tidy()
    assert operator.snapshot() == imported

    assert teacher.trainer.refresh()
    teacher.teach(FREE)
    assert teacher.classes == {"spam": 2}


def test_a_model_that_is_dropped_during_a_write_stays_dropped(reach):
    teacher, operator = teacher_of(Interrupted(reach())), reach()
    teacher.store.before_next_write = operator.drop
    with pytest.raises(Conflict):
        teacher.teach(FREE)
    assert operator.tables() == set()
    with pytest.raises(NoModel):
        teacher.trainer.refresh()


def test_a_class_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    trainer = teacher_of(MemoryStore()).trainer
    assert [trainer.admit(label) for label in ("a", "b", "a", None)] == ["a", "b", "a", None]
    with pytest.raises(BadEvent, match="2 classes"):
        trainer.admit("c")
