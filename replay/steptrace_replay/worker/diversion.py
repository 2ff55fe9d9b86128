"""Sends the agent's changes to files to throw-away copies, where no overlay does.

Python's file functions are wrapped, so that the agent sees its own changes. An audit hook refuses
any write that gets past the wrappers. Neither sees C code, apart from ``sqlite3``.
"""

import builtins
import errno
import functools
import importlib
import inspect
import io
import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Protocol, Unpack
from urllib.parse import quote, unquote, urlsplit

from steptrace.patching import after_import
from steptrace_replay.contract.plan import Confinement
from steptrace_replay.contract.run import Report

SQLITE_SIDECARS = ("-wal", "-shm", "-journal")

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_HARMLESS = (os.devnull, "/dev/zero", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd")
_READERS = ("stat", "lstat", "access", "readlink", "chdir", "listxattr", "getxattr")
_CHANGERS = ("chmod", "chown", "utime", "truncate", "setxattr", "removexattr", "mkdir", "mkfifo")
_TEMPORARY = ("mkstemp", "mkdtemp", "NamedTemporaryFile", "TemporaryFile")
_SQLITE_ATTACH = 24
# For each audit event, the places among its arguments of the paths that it changes.
_AUDITED = {
    **{f"os.{name}": (0,) for name in (*_CHANGERS, "remove", "rmdir", "chflags")},
    "os.rename": (0, 1),
    "os.link": (0, 1),
    "os.symlink": (1,),
    "open": (0,),
    "sqlite3.connect": (0,),
}


class Watcher(Protocol):
    def is_exempt(self) -> bool: ...
    def refuse_write(self, path: str) -> NoReturn: ...
    def report(self, **report: Unpack[Report]) -> None: ...


def _shadow_of(real: str, folder: str) -> str:
    drive, rest = os.path.splitdrive(real)
    return os.path.join(folder, quote(drive, safe="") or "root", rest.lstrip(os.sep))


def real_path_of(copy: Path, folder: Path) -> Path:
    drive, *rest = copy.relative_to(folder).parts
    return Path(("" if drive == "root" else unquote(drive)) + os.sep, *rest)


class Diversion:
    """Once made, it holds for the life of the process."""

    def __init__(self, confinement: Confinement, watcher: Watcher) -> None:
        self._watcher, self._folder = watcher, confinement["diverted"]
        self._scratch = confinement["scratch"]
        allowed = confinement["allowed"]
        self._real = [*allowed, *(path + side for path in allowed for side in SQLITE_SIDECARS)]
        self._kept = [*self._real, *confinement.get("kept", ())]
        self._direct = [*self._real, *confinement["overlaid"], self._scratch, "/proc"]
        self._removed: set[str] = set()
        self._has_copies = False
        self._thread = threading.local()
        self.logs: set[str] = set()
        """The files of logging handlers. Their lines are dropped, which spares copying them."""
        self._wrap_files()
        self._wrap_logging()
        after_import({"tempfile": self._wrap_tempfile, "sqlite3": self._wrap_sqlite})
        importlib.reload(shutil)  # So that it removes trees by path, and not by descriptor.
        sys.addaudithook(self._audit)

    @contextmanager
    def _unwrapped(self) -> Iterator[None]:
        was, self._thread.unwrapped = getattr(self._thread, "unwrapped", False), True
        try:
            yield
        finally:
            self._thread.unwrapped = was

    def _guarded(self, path: Any, *, follow: bool = True) -> str | None:
        """The path without links, if changes to it have to be diverted."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        name = os.fsdecode(path)
        if _is_under(name, _HARMLESS) or self._watcher.is_exempt():
            return None
        with self._unwrapped():
            if self._has_copies and _is_under(here := os.getcwd(), [self._folder]):
                name = os.path.join(real_path_of(Path(here), Path(self._folder)), name)
            parent, last = os.path.split(name.rstrip(os.sep) or name)
            follow = follow or last in ("", ".", "..")
            real = (
                os.path.realpath(name) if follow else os.path.join(os.path.realpath(parent), last)
            )
        return None if _is_under(real, (*self._direct, *_HARMLESS)) else real

    def _seen(self, real: str) -> str:
        """Where the file is that the agent sees under this name."""
        shadow = _shadow_of(real, self._folder)
        if real in self._removed or (os.path.lexists(shadow) and not os.path.isdir(real)):
            return shadow
        return real

    def _to_read(self, path: Any) -> Any:
        real = self._guarded(path) if self._has_copies else None
        is_plain = real is None or (self._seen(real) == real and os.path.lexists(path))
        return path if is_plain or real is None else self._seen(real)

    def _to_write(self, path: Any, *, follow: bool = True, copy: bool = True) -> Any:
        if (real := self._guarded(path, follow=follow)) is None:
            return path
        self._has_copies, shadow = True, _shadow_of(real, self._folder)
        if os.path.isdir(self._seen(os.path.dirname(real))):
            os.makedirs(os.path.dirname(shadow), exist_ok=True)
        if self._seen(real) == real and os.path.isdir(real):
            os.makedirs(shadow, exist_ok=True)
        elif self._seen(real) == real and os.path.lexists(real) and copy:
            if not (os.path.isfile(real) or os.path.islink(real)):  # A pipe or a device.
                self._watcher.refuse_write(real)
            shutil.copy2(real, shadow, follow_symlinks=False)
        return shadow

    def _wrap(self, owner: Any, name: str, divert: Callable[..., Any]) -> None:
        """``divert`` is given the real function first. Inside it, no function is wrapped."""
        if (function := getattr(owner, name, None)) is None:
            return

        def diverted(*args: Any, **kwargs: Any) -> Any:
            if getattr(self._thread, "unwrapped", False):
                return function(*args, **kwargs)
            for keyword in ("file", "path", "database", "src", "dst"):
                if keyword in kwargs and len(args) == (keyword == "dst"):
                    args += (kwargs.pop(keyword),)
            args = args or ((os.curdir,) if name in ("listdir", "scandir") else ())
            if kwargs.get("dir_fd") is not None and sys.platform == "linux":
                folder = f"/proc/self/fd/{kwargs.pop('dir_fd')}"
                place = name == "symlink"
                path = os.path.join(folder, os.fsdecode(args[place]))
                args = (*args[:place], path, *args[place + 1 :])
            if not args or any(kwargs[key] is not None for key in kwargs if "dir_fd" in key):
                return function(*args, **kwargs)  # The audit hook judges it.
            with self._unwrapped():
                return divert(function, *args, **kwargs)

        # Like a built-in, a partial does not turn into a method when a class holds it.
        wrapper = functools.update_wrapper(functools.partial(diverted), function)
        setattr(owner, name, wrapper)
        if function in os.supports_follow_symlinks:
            os.supports_follow_symlinks.add(wrapper)

    def _wrap_files(self) -> None:
        def read(function: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
            return function(self._to_read(path), *args, **kwargs)

        def write(function: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
            return function(self._to_write(path), *args, **kwargs)

        def open_file(function: Any, path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            writes = not set(mode).isdisjoint("wax+")
            place = self._to_write(path, copy="w" not in mode) if writes else self._to_read(path)
            file = function(place, mode, *args, **kwargs)
            if place is not path:  # The agent may pass the file's name on.
                buffered = getattr(file, "buffer", file)
                getattr(buffered, "raw", buffered).name = os.fspath(path)
            return file

        def open_descriptor(function: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
            return (write if flags & _WRITING else read)(function, path, flags, *args, **kwargs)

        def symlink(function: Any, target: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
            return function(target, self._to_write(path, follow=False), *args, **kwargs)

        def link(function: Any, source: Any, path: Any, **kwargs: Any) -> Any:
            return symlink(function, self._to_write(source), path, **kwargs)

        for owner in (builtins, io):
            self._wrap(owner, "open", open_file)
        for names, divert in (
            (_READERS, read),
            (_CHANGERS, write),
            (["open"], open_descriptor),
            (["symlink"], symlink),
            (["link"], link),
            (["remove", "unlink", "rmdir"], self._remove),
            (["rename", "replace"], self._rename),
            (["listdir", "scandir"], self._list),
        ):
            for name in names:
                self._wrap(os, name, divert)

    def _remove(self, function: Any, path: Any, **kwargs: Any) -> None:
        if function.__name__ == "rmdir" and self._guarded(path) and self._list(os.listdir, path):
            raise OSError(errno.ENOTEMPTY, "Directory not empty", path)
        function(self._to_write(path, follow=False))
        self._forget(path)

    def _rename(self, function: Any, source: Any, target: Any, **kwargs: Any) -> None:
        real = self._guarded(source, follow=False)
        if real is not None and self._seen(real) == real and os.path.isdir(real):
            self._watcher.refuse_write(real)
        places = self._to_write(source, follow=False), self._to_write(target, follow=False)
        try:
            function(*places)
        except OSError as error:
            # Each overlay is a device of its own, and an allowed file is a mount point.
            if error.errno not in (errno.EXDEV, errno.EBUSY):
                raise
            shutil.move(*places)
        self._forget(source)

    def _forget(self, path: Any) -> None:
        if (real := self._guarded(path, follow=False)) is not None and os.path.lexists(real):
            self._removed.add(real)
            self._watcher.report(removed=real)

    def _list(self, function: Any, path: Any) -> Any:
        real = self._guarded(path) if self._has_copies else None
        if real is None or not os.path.isdir(shadow := _shadow_of(real, self._folder)):
            return function(self._to_read(path))
        folders = [shadow, real] if self._seen(real) == real else [shadow]
        entries = {
            entry.name: entry
            for folder in folders
            for entry in os.scandir(folder)
            if (folder is shadow) == self._is_copy(real, entry)
        }
        if function.__name__ == "listdir":
            return list(entries)
        return _Entries(_Entry(entry, path) for entry in entries.values())

    def _is_copy(self, folder: str, entry: os.DirEntry[Any]) -> bool:
        real = os.path.join(folder, os.fsdecode(entry.name))
        return self._seen(real) != real

    def _wrap_logging(self) -> None:
        open_log = logging.FileHandler._open

        def drop(handler: logging.FileHandler) -> Any:
            if _is_under(path := handler.baseFilename, _HARMLESS):
                return open_log(handler)
            if _is_under(path := os.path.realpath(path), self._kept):
                return open_log(handler)
            self.logs.add(path)
            self._watcher.report(log=path)
            return open(os.devnull, "w", encoding="utf-8")

        logging.FileHandler._open = drop  # type: ignore[method-assign,assignment]

    def _wrap_tempfile(self, module: Any) -> None:
        """Temporary files get names that are true for C code too."""

        def placed(make: Any) -> Any:
            @functools.wraps(make)
            def make_in_place(*args: Any, **kwargs: Any) -> Any:
                given = inspect.signature(make).bind(*args, **kwargs)
                with self._unwrapped():
                    folder = given.arguments.get("dir")
                    given.arguments["dir"] = self._to_write(folder) if folder else self._scratch
                return make(*given.args, **given.kwargs)

            return make_in_place

        for name in _TEMPORARY:
            setattr(module, name, placed(getattr(module, name)))

    def _wrap_sqlite(self, module: Any) -> None:
        def connect(function: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
            name, query = _sqlite_file(database)
            if name and "mode=ro" not in query and self._to_read(name) == name:
                for suffix in ("-wal", "-journal"):  # They hold part of the database.
                    self._to_write(name + suffix)
            place = self._to_read(name) if "mode=ro" in query else self._to_write(name)
            if place != name:
                database = f"file:{quote(place)}?{query}" if query else place
            connection = function(database, *args, **kwargs)
            connection.set_authorizer(authorize)
            return connection

        def authorize(action: int, database: str | None, *_: Any) -> int:
            """``ATTACH`` and ``VACUUM INTO`` open a file. Given as a parameter, it has no name."""
            if action == _SQLITE_ATTACH and database is not None:
                self._audit("sqlite3.connect", (database,))
            elif action == _SQLITE_ATTACH and self._guarded(os.curdir):
                self._watcher.refuse_write("an attached database")
            return 0

        for owner in (module, module.dbapi2):
            self._wrap(owner, "connect", connect)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _AUDITED or (event == "open" and not args[2] & _WRITING):
            return
        paths = [args[place] for place in _AUDITED[event]]
        if event == "sqlite3.connect":
            name, query = _sqlite_file(args[0])
            paths = [] if "mode=ro" in query else [name]
        follow = event not in ("os.remove", "os.rename", "os.rmdir", "os.symlink")
        for path in paths:
            if (real := self._guarded(path, follow=follow)) is not None:
                self._watcher.refuse_write(real)


class _Entry:
    """An ``os.DirEntry`` under the path that the agent knows."""

    def __init__(self, entry: os.DirEntry[str], folder: Any) -> None:
        self._entry, self.path = entry, os.path.join(os.fsdecode(folder), entry.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> str:
        return self.path


class _Entries:
    """What ``os.scandir`` returns."""

    def __init__(self, entries: Any) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> "_Entries":
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def close(self, *exception: object) -> None:
        pass

    __enter__, __exit__ = __iter__, close


def _is_under(path: str, folders: Any) -> bool:
    return any(path == folder or path.startswith(os.path.join(folder, "")) for folder in folders)


def _sqlite_file(database: Any) -> tuple[str | None, str]:
    """The file that a database's name or URI stands for, if any, and the URI's query."""
    name, query = os.fsdecode(database), ""
    if name.startswith("file:"):
        with suppress(ValueError):
            name, query = unquote(urlsplit(name).path), urlsplit(name).query
    in_memory = name in ("", ":memory:") or "mode=memory" in query
    return None if in_memory else name, query
