"""Refuses the agent's connections and child processes, through Python's audit events.

It keeps an honest agent from acting by accident. It is no sandbox: C code raises no such events.
"""

import ipaddress
import socket
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from steptrace_replay.session import Session

Address = tuple[str, int | None]
"""A host, and a port or any."""

_SENDS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKUPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname"})
_STARTS = frozenset(
    {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile"}
    | {"os.fork", "os.forkpty", "_posixsubprocess.fork_exec", "_winapi.CreateProcess"}
)
_WATCHED = _SENDS | _LOOKUPS | _STARTS
# These run `uname` and the like to describe the machine, and manage without.
_CURIOUS_MODULES = frozenset({"platform", "ctypes.util", "uuid", "distro.distro"})
_lifted: ContextVar[bool] = ContextVar("steptrace.guard_lifted", default=False)


class BlockedError(PermissionError):
    """An ``OSError``, which code that can do without the network already handles."""


@contextmanager
def lifted() -> Iterator[None]:
    """For replay's own connections and processes."""
    token = _lifted.set(True)
    try:
        yield
    finally:
        _lifted.reset(token)


def address_of(text: str) -> Address:
    """Read ``host``, ``host:port`` or a URL. Raises ``ValueError``."""
    parts = urlsplit(text if "//" in text else f"//{text}")
    if not parts.hostname:
        raise ValueError(f"{text!r} names no host")
    return parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)


class Guard:
    """Once made, it holds for the life of the process."""

    def __init__(self, session: Session, allowed: Iterable[Address]) -> None:
        self.watch(session, allowed)
        self._names: dict[str, set[str]] = {}
        """The names that each IP address was found under."""
        self._remember_lookups()
        self._audit_fork_exec()
        sys.addaudithook(self._audit)

    def watch(self, session: Session, allowed: Iterable[Address]) -> None:
        self._session, self._allowed = session, set(allowed)

    def _remember_lookups(self) -> None:
        look_up = socket.getaddrinfo

        def getaddrinfo(host: Any, *args: Any, **kwargs: Any) -> Any:
            found = look_up(host, *args, **kwargs)
            for *_, address in found:
                self._names.setdefault(str(address[0]), set()).add(_host(host))
            return found

        socket.getaddrinfo = getaddrinfo

    def _audit_fork_exec(self) -> None:
        """``multiprocessing`` starts its processes this way, for which 3.11 has no event."""
        with suppress(ImportError):
            import _posixsubprocess

            start = _posixsubprocess.fork_exec

            def fork_exec(*args: Any) -> int:
                sys.audit("_posixsubprocess.fork_exec", args[0][0])
                return start(*args)

            _posixsubprocess.fork_exec = fork_exec

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED or _lifted.get():
            return
        attempt = self._attempt(event, args)
        if attempt is None or self._session.in_real_tool():
            return
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        if any(frame.f_code.co_name in ("socketpair", "_fallback_socketpair") for frame in frames):
            return  # On Windows, a pair of sockets is made by connecting one to the other.
        message = f"The agent tried to {attempt}{_place(frames)}, which a replay refuses."
        if _CURIOUS_MODULES.isdisjoint(frame.f_globals.get("__name__") for frame in frames):
            if self._session.is_agent_code():
                allow = "" if event in _STARTS else ", or allow the host with --allow-host"
                self._session.blocked(f"{message} Put @steptrace.tool on the function{allow}.")
            self._session.report("note", message)
        raise BlockedError(message)

    def _attempt(self, event: str, args: tuple[Any, ...]) -> str | None:
        """What the event would do, if that is not allowed."""
        if event in _STARTS:
            # Only the program: its arguments may hold secrets.
            program = _text(args[0]).split()[:1] if args and event != "os.spawn" else []
            return f"start a process ({program[0]})" if program else "start a process"
        if event in _LOOKUPS:
            host = _host(args[0])
            if _is_local_lookup(host) or any(host == name for name, _ in self._allowed):
                return None
            return f"reach {host}"
        if args[1] is None:  # The socket is connected, so it has been judged.
            return None
        if not isinstance(args[1], tuple):
            return f"connect to {_text(args[1])}"
        host, port = _host(args[1][0]), args[1][1]
        names = {host, *self._names.get(host, ())}
        if any((name, p) in self._allowed for name in names for p in (port, None)):
            return None
        return f"connect to {host}:{port}"


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")


def _host(value: Any) -> str:
    return _text(value).lower()


def _is_local_lookup(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) is not None
    return host in ("", "localhost", socket.gethostname().lower())


def _place(frames: list[Any]) -> str:
    """The innermost function that is the agent's own."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for frame in frames:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        ours = module == "__main__" or module.split(".")[0] in ("steptrace", "steptrace_replay")
        if not ours and not file.startswith((*libraries, "<")):
            return f" in {frame.f_code.co_name} ({Path(file).name}:{frame.f_lineno})"
    return ""
