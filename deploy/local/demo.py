"""Run `stream-nb demo` on servers that last only as long as it does."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from deploy.local.errors import Missing
from deploy.local.kafka import KafkaServer
from deploy.local.redis import RedisServer
from deploy.local.server import STOP_SECONDS

DEMO = (sys.executable, "-m", "stream_nb", "demo")


def demo(file: Path | None, command: Sequence[str] = DEMO) -> int:
    """Run the demo on real servers if they can be had, else embedded; return its exit status."""
    arguments = [str(file)] if file else []
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(TemporaryDirectory(prefix="stream-nb-demo-")))
        redis, kafka = RedisServer(directory / "redis"), KafkaServer(directory / "kafka")
        print("Starting Kafka and Redis", file=sys.stderr)
        try:
            for server in (redis, kafka):
                cleanup.callback(server.kill)
                # Detached, so that on Ctrl-C the workers still have servers to finish with.
                server.start(detach=True)
        except Missing as reason:
            cleanup.close()
            print(f"{reason}\nRunning the demo embedded, without Kafka or Redis.", file=sys.stderr)
        else:
            arguments += ["--kafka", kafka.address, "--store", redis.url]
        return _run([*command, *arguments])


def _run(command: Sequence[str]) -> int:
    """Like `subprocess.call`, but an interrupted child gets time to stop its own children."""
    child = subprocess.Popen(command)
    try:
        return child.wait()
    except KeyboardInterrupt:
        # The terminal has interrupted the child too, and a second signal would cut it short.
        with suppress(subprocess.TimeoutExpired):
            child.wait(STOP_SECONDS)
        raise
    finally:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(STOP_SECONDS)
        child.kill()
        child.wait()
