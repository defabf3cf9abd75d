"""Keeps kafka-python from sleeping on records that it has already fetched.

The client looks for records, and then for requests in flight. If an answer arrives between the two
it finds neither, takes itself to be idle and sleeps for 100 ms, often enough to set a scorer's p99.
"""

from typing import Any

from kafka.consumer.fetcher import Fetcher

_fetch = Fetcher.fetch_records


def _fetch_and_look_again(fetcher: Any, *args: Any, **kwargs: Any) -> tuple[Any, bool]:
    records, idle = _fetch(fetcher, *args, **kwargs)
    return records, idle and not fetcher._completed_fetches


def skip_needless_naps() -> None:
    Fetcher.fetch_records = _fetch_and_look_again
