"""Asks the host for a way to the hosts that a replay allows. See ``host/gateway.py``."""

import json
import os
import socket
from contextlib import suppress
from typing import Any

MESSAGE_BYTES = 65536


class Gateway:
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
            answer, passed, _, _ = socket.recv_fds(host, MESSAGE_BYTES, 1)
        if not answer:
            raise OSError(f"the replay's gateway could not serve {request}")
        return json.loads(answer), passed
