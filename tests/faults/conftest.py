from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.workers.pipeline import CLIENTS, Pipeline


@pytest.fixture(params=CLIENTS)
def pipeline(request, kafka, own_redis, name, tmp_path) -> Iterator[Pipeline]:
    """A model in a Redis of its own, once for each client."""
    with closing(Pipeline(kafka, own_redis().url, name, tmp_path)) as pipeline:
        pipeline.client = request.param
        pipeline.create_topics()
        yield pipeline
    print(pipeline.logs())
