"""Makes kafka-python close a socket that failed to connect.

The client leaves it to the garbage collector, so hundreds gather while a broker is down.
"""

from typing import Any

from kafka import errors
from kafka.net.inet import KafkaNetSocket

_connect = KafkaNetSocket.sock_connect


async def _connect_or_close(self: Any, net: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return await _connect(self, net, sock, *args, **kwargs)
    except errors.KafkaError:
        sock.close()
        raise


def close_failed_sockets() -> None:
    KafkaNetSocket.sock_connect = _connect_or_close
