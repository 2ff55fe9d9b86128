"""The way out of the sandbox to the hosts that a replay allows.

A socket stays in the network where it was made. So the host makes one and passes it to the worker,
whose guard has judged the address. C code cannot be given a socket, so an allowed port on loopback
is also forwarded. Each request is one connection to a Unix socket, with one JSON message each way.
"""

import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from steptrace_replay.worker.gateway import MESSAGE_BYTES

_POLL_S = 0.02


@contextmanager
def serving_gateway(path: str) -> Iterator[None]:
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
    message, passed, _, _ = socket.recv_fds(worker, MESSAGE_BYTES, 1)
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
        while data := source.recv(MESSAGE_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _in_background(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
