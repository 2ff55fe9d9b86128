"""Where a process's events go, where they wait meanwhile, and how those that waited get there."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from steptrace import options
from steptrace.delivery.spool import Spool, claim, default_root
from steptrace.delivery.transport import FileTransport, HttpTransport, Transport
from steptrace.guard import warn_once

REQUEST_BYTES = 4 * 2**20
_FILES_PER_REQUEST = 32
"""Each is held open, and the agent needs its descriptors."""


class Route:
    """It follows the options as they change, unless it was given a ``url``."""

    def __init__(self, url: str | None) -> None:
        self._url = url
        self._failed_at = Path()

    def transport(self) -> Transport:
        file = None if self._url else options.current().file
        return FileTransport(file) if file else HttpTransport(self._url)

    def keep(self, events: list[bytes]) -> Path | None:
        """Put events in the spool, if there is one and it takes them."""
        try:
            spool = self._spool(self.transport())
            return spool.add(events) if spool else None
        except OSError as error:
            warn_once(
                "spool",
                f"the spool takes no events ({error}), so they wait in memory; "
                "see STEPTRACE_SPOOL_DIR and STEPTRACE_SPOOL_MB",
            )
            return None

    def drain(self, count_lost: Callable[[int], None]) -> bool:
        """Deliver the spool. False if another process is at some of it.

        Raises ``UnreachableError``. The next try then starts after the file that failed, so that
        one which the collector can never take holds up no other.
        """
        transport = self.transport()
        try:
            spool = self._spool(transport)
            waiting = spool.batches() if spool else []
        except OSError as error:
            warn_once("spool", f"the spool cannot be read ({error})")
            return True
        turn = bisect_right(waiting, self._failed_at, key=lambda batch: batch[0])
        whole = True
        for group in _groups(waiting[turn:] + waiting[:turn]):
            self._failed_at = group[0]
            whole &= _deliver(group, transport, count_lost)
        self._failed_at = Path()
        return whole

    def _spool(self, transport: Transport) -> Spool | None:
        chosen = options.current()
        if self._url or not chosen.spool_mb:
            return None
        root = chosen.spool_dir or default_root()
        return Spool(root, transport.url, int(chosen.spool_mb * 2**20))


def _groups(batches: list[tuple[Path, int]]) -> list[list[Path]]:
    """The first file goes alone: it finds out cheaply whether the collector is back."""
    groups: list[list[Path]] = []
    room = 0
    for path, size in batches:
        if len(groups) < 2 or size > room or len(groups[-1]) == _FILES_PER_REQUEST:
            groups.append([])
            room = REQUEST_BYTES
        groups[-1].append(path)
        room -= size
    return groups


def _deliver(paths: list[Path], transport: Transport, count_lost: Callable[[int], None]) -> bool:
    with ExitStack() as claims:
        events: list[bytes] = []
        mine, damaged, whole = [], 0, True
        for path in paths:
            try:
                batch = claims.enter_context(claim(path))
            except OSError as error:
                warn_once("unreadable", f"a spooled batch cannot be read ({error})")
                continue
            if batch is None:
                whole = False
                continue
            mine.append(path)
            events += batch[0]
            damaged += batch[1]
        refused = transport.send(events) if events else 0
        if damaged:
            warn_once("damaged", f"damaged lines in the spool {paths[0].parent} were dropped")
        count_lost(refused + damaged)
        for path in mine:
            with suppress(OSError):
                path.unlink()
    return whole
