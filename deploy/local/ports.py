"""Ports on the loopback interface."""

import random
import socket

from deploy.local.errors import LaunchError

HOST = "127.0.0.1"

# These lie below the range that outgoing connections draw from, and so does Redis Cluster's bus
# at port + 10000. A server that is down for a moment therefore finds its port still free.
CANDIDATES = range(12_000, 22_000)
_handed_out: set[int] = set()


def is_free(port: int) -> bool:
    """Whether a server could listen on the port now."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """An unused port, and never the same one twice."""
    # The system's generator, because parallel tests with one seed would all choose alike.
    for port in random.SystemRandom().sample(CANDIDATES, 100):
        if port not in _handed_out and is_free(port):
            _handed_out.add(port)
            return port
    raise LaunchError(f"Found no free port on {HOST} from {CANDIDATES[0]} to {CANDIDATES[-1]}.")
