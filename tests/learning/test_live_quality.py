from stream_nb.learning import live_quality
from stream_nb.model.quality import Confusion
from stream_nb.store.memory import MemoryStore
from tests.learning.helpers import teacher_of

FIRST = ({"text": "free"}, "spam"), ({"text": "lunch"}, "ham")


def test_events_are_judged_before_they_are_learned(reach):
    teacher = teacher_of(reach())
    teacher.teach(*FIRST)
    assert live_quality.recent(teacher.store) is None
    teacher.teach(*FIRST, *[({"text": "free"}, "ham")] * 6)
    quality = live_quality.recent(teacher.store)
    assert (quality.events, quality.accuracy) == (8, 2 / 8)
    assert (quality.classes["spam"].precision, quality.classes["ham"].recall) == (1 / 7, 1 / 7)
    assert quality.confusions == [Confusion("ham", "spam", 6)]


def test_the_prediction_that_was_served_is_the_one_judged(reach):
    teacher = teacher_of(reach())
    teacher.teach(*FIRST)
    lesson = teacher.lesson({"text": "free"}, "spam")
    lesson.served = "ham", 0.9
    teacher.trainer.learn([lesson])
    assert live_quality.recent(teacher.store).confusions == [Confusion("spam", "ham", 1)]


def test_repeats_and_corrections_are_not_judged(reach):
    teacher = teacher_of(reach())
    teacher.teach(*FIRST)
    for label in ("spam", "spam", "ham", None):
        teacher.teach(({"id": 1, "text": "free"}, label))
    assert live_quality.recent(teacher.store).events == 1


def test_a_large_batch_is_sampled():
    teacher = teacher_of(MemoryStore())
    teacher.teach(*FIRST)
    teacher.teach(*[({"text": "free"}, "spam")] * 1600)
    assert live_quality.recent(teacher.store).events == 100


def test_only_recent_outcomes_are_kept():
    teacher = teacher_of(MemoryStore())
    for served in ("ham", "spam"):
        for _ in range(80):
            lessons = [teacher.lesson({"text": "free"}, "spam") for _ in range(31)]
            for lesson in lessons:
                lesson.served = served, 0.9
            teacher.trainer.learn(lessons)
    quality = live_quality.recent(teacher.store)
    assert quality.accuracy == 1
    assert 2000 <= quality.events <= 2480
