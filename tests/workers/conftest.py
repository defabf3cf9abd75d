from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.workers.pipeline import Pipeline


@pytest.fixture
def pipeline(kafka: str, redis_url: str, name: str, tmp_path: Path) -> Iterator[Pipeline]:
    """A model on the shared servers. If the test fails, its workers' logs are shown."""
    with closing(Pipeline(kafka, redis_url, name, tmp_path)) as pipeline:
        yield pipeline
    print(pipeline.logs())
