"""A loopback TCP proxy. Between a learner and Redis, it can spoil one write."""

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Event, Thread

HOST = "127.0.0.1"
WRITE = re.compile(rb"HSET\r\n\$\d+\r\n[^\r]*:counts:")
APPLIED = re.compile(rb"\*\d")  # EXEC's answer, unless that is a nil or an error


@dataclass
class Trap:
    """Catches the next write of counts, to delay it or to lose Redis's answer that it is done."""

    loses_answer: bool
    sprung: Event = field(default_factory=Event)
    release: Event = field(default_factory=Event)  # lets a delayed write go on
    answered: Event = field(default_factory=Event)


class Proxy:
    def __init__(self, server_port: Callable[[], int]) -> None:
        self._server_port = server_port
        self._clients: list[socket.socket] = []
        self._traps: SimpleQueue[Trap] = SimpleQueue()
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        self.url = f"redis://{self.address}/0"
        Thread(target=self._accept, daemon=True).start()

    def delay_a_write(self) -> Trap:
        self._traps.put(trap := Trap(loses_answer=False))
        return trap

    def lose_an_answer(self) -> Trap:
        self._traps.put(trap := Trap(loses_answer=True))
        return trap

    def close(self) -> None:
        _hang_up(self._listener, *self._clients)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.append(client)
                try:
                    server = socket.create_connection((HOST, self._server_port()))
                    _Link(client, server, self._traps)
                except OSError:
                    _hang_up(client)


class _Link:
    """One connection. Its client waits for each answer before it asks again."""

    def __init__(
        self, client: socket.socket, redis: socket.socket, traps: SimpleQueue[Trap]
    ) -> None:
        self._client, self._redis, self._traps = client, redis, traps
        self._caught: Trap | None = None
        for end in (client, redis):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Thread(target=self._forward_requests, daemon=True).start()
        Thread(target=self._forward_answers, daemon=True).start()

    def _forward_requests(self) -> None:
        with suppress(OSError):
            while data := self._client.recv(2**20):
                if not self._caught and WRITE.search(data):
                    self._catch()
                self._redis.sendall(data)
        if self._caught:  # Its answer ends the link.
            with suppress(OSError):
                self._redis.shutdown(socket.SHUT_WR)
                return
            self._let_go()
        _hang_up(self._client, self._redis)

    def _catch(self) -> None:
        with suppress(Empty):
            trap = self._caught = self._traps.get_nowait()
            if not trap.loses_answer:
                trap.sprung.set()
                trap.release.wait()

    def _forward_answers(self) -> None:
        held = b""
        with suppress(OSError):
            while data := self._redis.recv(2**20):
                held += data
                answer = held.replace(b"+QUEUED\r\n", b"")
                if (trap := self._caught) and b"\r\n" not in answer:
                    continue
                if trap and trap.loses_answer and APPLIED.match(answer):
                    self._caught = None
                    trap.sprung.set()
                    break
                self._let_go()
                self._client.sendall(held)
                held = b""
        self._let_go()
        _hang_up(self._client, self._redis)

    def _let_go(self) -> None:
        trap, self._caught = self._caught, None
        if trap and trap.loses_answer:
            self._traps.put(trap)  # Redis did not apply this write, so wait for another.
        elif trap:
            trap.answered.set()


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
