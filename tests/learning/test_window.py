import pytest

from stream_nb import Classifier
from stream_nb.learning import trainer, window
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import now
from stream_nb.store.schema import WINDOW
from tests.learning.helpers import START, Interrupted, read_events, teacher_of

HOUR = 3_600_000
MIDNIGHT = START - START % HOUR


def hourly(hours: range, partition: int = 0) -> list[tuple]:
    """Three events an hour, each of which names its hour."""
    return [
        ({"text": f"hour{hour}"}, "a", MIDNIGHT + hour * HOUR, partition)
        for hour in hours
        for _ in range(3)
    ]


def hours_in(teacher) -> list[int]:
    return sorted(int(word[4:]) for word in teacher.words("a") if word.startswith("hour"))


def test_a_window_of_events_holds_up_to_a_tenth_more(reach):
    teacher = teacher_of(reach(), window=50)
    for start in range(0, 140, 7):
        teacher.teach(*(({"text": f"hour{n}"}, "a") for n in range(start, start + 7)))
        held = hours_in(teacher)
        assert held == list(range(held[0], start + 7))
        assert min(start + 7, 50) <= len(held) == teacher.classes["a"] < 55


def test_a_window_of_time_follows_the_records_and_ignores_those_too_old(reach):
    teacher = teacher_of(reach(), window="10h")
    teacher.teach(*hourly(range(25)))
    assert hours_in(teacher) == list(range(14, 25))
    teacher.teach(({"text": "late"}, "b", MIDNIGHT + 14 * HOUR), *hourly(range(3, 5)))
    assert (hours_in(teacher), teacher.words("b")) == (list(range(14, 25)), {"late": 1})
    teacher.teach(*hourly(range(25, 26)))
    assert teacher.classes == {"a": 33}


@pytest.mark.parametrize("wild", [2**62, now(), 0, -1], ids=["future", "now", "1970", "none"])
@pytest.mark.parametrize("partition", [0, 1])
def test_one_wild_timestamp_neither_wipes_the_model_nor_stops_the_clock(wild, partition):
    teacher = teacher_of(MemoryStore(), window="10h")
    teacher.teach(*hourly(range(8)))
    teacher.teach(({"text": "wild"}, "b", wild, partition))
    assert hours_in(teacher) == list(range(8))
    teacher.teach(*hourly(range(8, 15)))
    assert hours_in(teacher) == list(range(4, 15))


def test_a_partition_that_runs_ahead_waits_for_those_behind(reach):
    teacher = teacher_of(reach(), window="10h")
    teacher.teach(*hourly(range(100, 101), partition=1), behind=lambda: ["labels:0"])
    teacher.teach(*hourly(range(15)), behind=lambda: ["labels:0"])
    assert hours_in(teacher) == [*range(4, 15), 100]
    teacher.teach(*hourly(range(89, 92)))
    assert hours_in(teacher) == [90, 91, 100]


def test_expiry_goes_in_steps_that_another_learner_can_finish(reach, monkeypatch):
    monkeypatch.setattr(trainer, "STEP_SECONDS", 0)
    monkeypatch.setattr(window, "LARGEST_PART", 4)
    first, second = teacher_of(reach(), window="10h"), teacher_of(reach(), window="10h")
    event = {"id": 1, "text": "shared"}
    first.teach((event, "a", MIDNIGHT + HOUR), *hourly(range(4)))
    first.learn([first.labelled({"text": "shared"}, "a", MIDNIGHT + 30 * HOUR)] * 3)
    assert not first.trainer.tidy()
    assert hours_in(first) == [1, 2, 3]
    second.teach((event, None, MIDNIGHT + 30 * HOUR))
    assert (second.words("a"), second.classes) == ({"shared": 3}, {"a": 3})


def test_small_slices_that_expire_together_go_in_one_commit(reach):
    teacher = teacher_of(reach(), window=10)
    teacher.teach(*(({"text": f"shared hour{n}"}, "a") for n in range(10)))
    teacher.learn([teacher.labelled({"text": "shared"}, "a")] * 7)
    version = teacher.store.replica().version
    assert teacher.trainer.tidy()
    assert teacher.store.replica().version == version + 1
    assert teacher.words("a") == {"shared": 10, "hour7": 1, "hour8": 1, "hour9": 1}


def test_two_learners_never_expire_one_slice_twice(reach):
    first, second = teacher_of(Interrupted(reach()), window=2), teacher_of(reach(), window=2)
    for _ in range(3):
        first.learn([first.labelled({"text": "shared"}, "a")])
    first.store.before_next_commit = second.trainer.tidy
    assert first.trainer.tidy()
    assert (first.words("a"), first.classes) == ({"shared": 2}, {"a": 2})


def test_a_slice_takes_about_the_room_of_its_distinct_counts_in_parts_that_stay_small(monkeypatch):
    monkeypatch.setattr(window, "LARGEST_PART", 100)
    monkeypatch.setattr(window, "WORTH_MERGING", 150)
    teacher = teacher_of(MemoryStore(), window="10h")
    for n in range(200):
        words = " ".join(f"word{(n * 50 + place) % 500}" for place in range(50))
        teacher.teach(({"text": words}, "a", MIDNIGHT))
    sizes = [part.counts for part in teacher.store.read_all(WINDOW).values()]
    assert max(sizes) <= 100
    assert sum(sizes) < 4 * 500  # and not the 10,000 that were written
    teacher.teach(*hourly(range(20, 21)))
    assert teacher.words("a") == {"hour20": 3}


@pytest.mark.timeout(600)
def test_a_window_follows_the_drift_of_elec2(dataset):
    events = read_events(dataset("elec2.stream"))
    numbers = [name for name in events[0] if name not in ("id", "label")]
    model, right = Classifier(window=100, fields=dict.fromkeys(numbers, "number")), 0
    for start in range(0, len(events), 10):
        batch = events[start : start + 10]
        labels = [event["label"] for event in batch]
        right += sum(map(str.__eq__, labels, map(str, model.predict_many(batch))))
        model.learn_many(batch, labels)
    print(f"accuracy {right / len(events):.2%}")
    assert right / len(events) >= 0.805
