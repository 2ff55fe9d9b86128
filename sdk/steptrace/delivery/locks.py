"""Files that only their owner can read, and that processes take turns at."""

import errno
import os
import sys
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl


def open_private(path: Path, mode: str) -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def lock(file: IO[bytes], *, wait: bool) -> bool | None:
    """Lock the file until it is closed. False if another process has it, ``None`` without locks.

    Unlike ``flock``, such a lock does not pass to a forked child, which would never release it.
    """
    if sys.platform == "win32":
        return None
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        return False if error.errno in (errno.EACCES, errno.EAGAIN) else None
    return True
