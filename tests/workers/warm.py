"""What the process from which workers are forked loads once, so that each starts in no time."""

import gc
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"


def _load() -> None:
    import stream_nb.transport.kafka.confluent
    import stream_nb.transport.kafka.kafka_python  # noqa: F401
    import tests.workers.process  # noqa: F401
    from stream_nb.api.warm_up import warm_up

    warm_up()
    gc.freeze()


_load()
