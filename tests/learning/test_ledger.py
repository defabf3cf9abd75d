from itertools import permutations

import pytest

from stream_nb.analysis.overview import Overview
from stream_nb.errors import StreamNBError
from stream_nb.learning import ledger
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import LEDGER, Write, now, read_all
from tests.learning.helpers import START, Interrupted, teacher_of

EVENT = {"id": "t-81", "text": "free prize"}
DAY = 86_400_000


def test_repeats_count_once_and_corrections_move_the_counts(reach):
    teacher = teacher_of(reach())
    for label in ("spam", "spam", "ham", "spam"):
        teacher.teach((EVENT, label))
        assert (teacher.classes, teacher.words(label)) == ({label: 1}, {"free": 1, "prize": 1})
    for _ in range(2):
        teacher.teach((EVENT, None))
        assert teacher.store.replica().tables.flat() == {}


def test_an_event_is_its_id_together_with_its_content(reach):
    teacher = teacher_of(reach())
    others = [EVENT | {"id": "t-82"}, EVENT | {"text": "free"}, {"text": "free"}, {"text": "free"}]
    teacher.teach(*((event, "spam") for event in [EVENT, EVENT | {"unread": 1}, *others]))
    assert teacher.words("spam") == {"free": 5, "prize": 2}


@pytest.mark.parametrize("newest", ["ham", None])
@pytest.mark.parametrize("batched", [False, True])
def test_the_newest_record_wins_in_any_order(newest, batched):
    for order in permutations(range(4)):
        teacher = teacher_of(MemoryStore())
        lessons = [
            teacher.lesson(EVENT, "lower offset", START + 1, partition=1),
            teacher.lesson(EVENT, newest, START + 1, partition=1),
            teacher.lesson(EVENT, "lower partition", START + 1, partition=0),
            teacher.lesson(EVENT, "earlier", START, partition=2),
        ]
        shuffled = [lessons[place] for place in order]
        for batch in [shuffled] if batched else [[lesson] for lesson in shuffled]:
            teacher.trainer.learn(batch)
        assert teacher.classes == ({newest: 1} if newest else {})


def test_two_learners_that_get_one_event_at_once_count_it_once(reach):
    first, second = teacher_of(Interrupted(reach())), teacher_of(reach())
    first.store.before_next_write = lambda: second.teach((EVENT, "spam", START, 1))
    first.teach((EVENT, "spam", START + 1))
    assert first.classes == {"spam": 1}


def test_the_ledger_holds_no_text(reach):
    teacher = teacher_of(reach())
    teacher.teach((EVENT, "spam"))
    held = str(read_all(teacher.store, LEDGER))
    assert "spam" in held
    assert not any(part in held for part in ("t-81", "free", "prize"))


def test_the_ledger_forgets_after_its_duration(reach, monkeypatch):
    teacher, today = teacher_of(reach()), now()
    for days_ago, id in ((31, "old"), (29, "recent"), (0, "new")):
        monkeypatch.setattr(ledger, "now", lambda at=today - days_ago * DAY: at)
        teacher.teach(({"id": id, "text": id}, "spam"))
    held = Overview.of(teacher.store, teacher.store.replica()).corrections
    assert (held.events, int(held.seconds * 1000 // DAY)) == (2, 29)
    teacher.teach(*(({"id": id, "text": id}, None) for id in ("old", "recent")))
    assert teacher.words("spam") == {"old": 1, "new": 1}


def test_the_ledger_keeps_the_newest_entries_that_fit(reach, monkeypatch):
    teacher, today = teacher_of(reach(), corrections_mb=0.003), now()
    for n in range(30):
        monkeypatch.setattr(ledger, "now", lambda at=today + n: at)
        teacher.teach(({"id": n, "text": f"word{n}"}, "spam"))
    kept = teacher.store.size(LEDGER)
    assert 8 <= kept <= 15
    teacher.teach(*(({"id": n, "text": f"word{n}"}, None) for n in range(30)))
    assert set(teacher.words("spam")) == {f"word{n}" for n in range(30 - kept)}


def test_with_corrections_off_every_record_counts(reach):
    teacher = teacher_of(reach(), corrections=False)
    teacher.teach((EVENT, "spam"), (EVENT, "spam"), (EVENT, "ham"))
    assert (teacher.classes, teacher.store.size(LEDGER)) == ({"spam": 2, "ham": 1}, 0)


def test_a_damaged_entry_stops_learning(reach):
    teacher = teacher_of(reach())
    teacher.teach((EVENT, "spam"))
    teacher.store.write(Write(put={LEDGER: dict.fromkeys(read_all(teacher.store, LEDGER), "[")}))
    with pytest.raises(StreamNBError, match="`ledger` table is damaged"):
        teacher.teach((EVENT, "ham"))
    assert teacher.classes == {"spam": 1}


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        ((START * 1000, 0), (START, 0)),
        ((START, 0), (START * 1000, 0)),
        ((START * 2000, 0), (START * 1000, 0)),
        ((START * 1000, 1), (START, 0)),
        ((START, 1), (now() + DAY // 2, 0)),
    ],
    ids=["sane follows", "wild follows", "both wild", "other partition", "a fast clock"],
)
def test_an_impossible_timestamp_is_unknown(loser, winner):
    for step in (1, -1):
        teacher = teacher_of(MemoryStore())
        lessons = [teacher.lesson(EVENT, "spam", *loser), teacher.lesson(EVENT, "ham", *winner)]
        for lesson in lessons[::step] * 2:
            teacher.trainer.learn([lesson])
        assert teacher.classes == {"ham": 1}


def test_the_ledger_is_full_once_its_cap_drops_entries(reach):
    teacher = teacher_of(reach(), corrections_mb=0.003)
    for events, full in ((0, False), (5, False), (30, True)):
        teacher.teach(*(({"id": n, "text": "free"}, "spam") for n in range(events)))
        assert ledger.is_full(teacher.store, teacher.trainer.reader.spec) == full
