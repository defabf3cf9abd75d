import pytest

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.workers.probation import MOST_LACKING, Probation

LACK = BadEvent(Reason.NO_LABEL, "no label")


def test_only_distinct_events_that_lack_the_names_count():
    probation = Probation("rows")
    probation.note("other", ["x"], BadEvent(Reason.BAD_FIELD, "wrong type"))
    for place in [*range(MOST_LACKING - 1), 0]:
        probation.note(place, ["body"], LACK)
    with pytest.raises(StreamNBError, match=r"first 100 rows .*fields are: 'body'\."):
        probation.note("last", ["body"], LACK)


def test_one_event_that_fits_ends_it_for_good():
    probation = Probation("rows")
    probation.note(1, [], LACK)
    probation.end()
    probation.note(2, [], LACK)
    assert probation.misfit is None
