"""The way out of the sandbox to the hosts that a replay allows.

A socket stays in the network where it was made. So the host makes one and passes it to the worker,
whose guard has judged the address. C code cannot be given a socket, so an allowed port on loopback
is also forwarded. Each request is one connection to a Unix socket, with one JSON message each way.
"""

import json
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_MESSAGE_BYTES = 65536
_POLL_S = 0.02


@contextmanager
def serving_gateway(path: str) -> Iterator[None]:
    """In the host."""
    listeners: list[socket.socket] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, ValueError):
                _answer(self.request, listeners)

    with socketserver.ThreadingUnixStreamServer(path, Handler) as server:
        server.daemon_threads = True
        _in_background(server.serve_forever, _POLL_S)
        try:
            yield
        finally:
            server.shutdown()
            for listener in listeners:
                listener.shutdown(socket.SHUT_RDWR)  # It wakes the thread that waits on it.
                listener.close()


def _answer(worker: socket.socket, listeners: list[socket.socket]) -> None:
    message, passed, _, _ = socket.recv_fds(worker, _MESSAGE_BYTES, 1)
    match json.loads(message):
        case ["socket", family, kind]:
            with socket.socket(family, kind) as outside:
                socket.send_fds(worker, [b"null"], [outside.fileno()])
        case ["resolve", arguments, keywords]:
            try:
                found: Any = socket.getaddrinfo(*arguments, **keywords)
            except OSError as error:
                found = {"error": error.args}
            worker.sendall(json.dumps(found).encode())
        case ["forward", host, port]:
            listeners.append(socket.socket(fileno=passed[0]))
            _in_background(_forward, listeners[-1], (host, port))
            worker.sendall(b"null")


def _forward(listener: socket.socket, address: tuple[str, int]) -> None:
    with suppress(OSError):
        while True:
            _in_background(_connect, listener.accept()[0], address)


def _connect(inside: socket.socket, address: tuple[str, int]) -> None:
    with suppress(OSError), inside, socket.create_connection(address) as outside:
        answers = _in_background(_pump, outside, inside)
        _pump(inside, outside)
        answers.join()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(_MESSAGE_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _in_background(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Gateway:
    """In the worker."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._outside: set[int] = set()
        """The inodes of the sockets that the host made."""

    def move_out(self, inside: socket.socket) -> None:
        """Put a socket of the host's network under the same descriptor, before it connects."""
        if os.fstat(inside.fileno()).st_ino not in self._outside:
            _, [outside] = self._ask(["socket", inside.family, inside.type])
            os.set_blocking(outside, os.get_blocking(inside.fileno()))
            os.dup2(outside, inside.fileno(), inheritable=False)
            self._outside.add(os.fstat(outside).st_ino)
            os.close(outside)

    def getaddrinfo(self, *arguments: Any, **keywords: Any) -> list[Any]:
        texts = [given.decode() if isinstance(given, bytes) else given for given in arguments]
        found, _ = self._ask(["resolve", texts, keywords])
        if isinstance(found, dict):
            raise socket.gaierror(*found["error"])
        return [
            (socket.AddressFamily(family), socket.SocketKind(kind), protocol, name, tuple(address))
            for family, kind, protocol, name, address in found
        ]

    def forward(self, host: str, port: int) -> None:
        """Nothing is forwarded if the port cannot be had, such as one below 1024."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with suppress(OSError), socket.create_server((host, port), family=family) as listener:
            self._ask(["forward", host, port], listener.fileno())

    def _ask(self, request: list[Any], *descriptors: int) -> tuple[Any, list[int]]:
        with socket.socket(socket.AF_UNIX) as host:
            host.setblocking(True)
            host.connect(self.path)
            socket.send_fds(host, [json.dumps(request).encode()], descriptors)
            answer, passed, _, _ = socket.recv_fds(host, _MESSAGE_BYTES, 1)
        if not answer:
            raise OSError(f"the replay's gateway could not serve {request}")
        return json.loads(answer), passed
