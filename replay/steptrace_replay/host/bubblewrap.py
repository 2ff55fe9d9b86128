"""The command that starts a process with no network, and with its writes kept in overlays."""

import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

MEMORY = Path("/dev/shm")
"""Overlays keep their changes here, since the kernel refuses a place inside a covered folder."""
PREFIX = "steptrace-replay-"

_REPLACED = frozenset(map(Path, ("/dev", "/proc", "/sys")))
_OVERLAYABLE = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay"}
)
_PROBE_TIMEOUT_S = 20


class Bubblewrap:
    """One sandbox, whose overlays lie in ``scratch``."""

    def __init__(self, scratch: Path, writable: Sequence[Path], cwd: Path) -> None:
        """``writable`` are existing paths, which the process changes for real."""
        self.layers: dict[Path, Path] = {}
        """For each covered folder, the folder that receives its changes."""
        self.command = [shutil.which("bwrap") or "bwrap", "--ro-bind", "/", "/"]
        self.command += ["--dev", "/dev", "--proc", "/proc", "--chdir", str(cwd)]
        self.command += ["--unshare-net", "--unshare-pid", "--unshare-ipc"]
        for number, path in enumerate(_to_cover(cwd)):
            if not path.is_dir():
                self.command += ["--ro-bind", os.devnull, str(path)]
                continue
            changes, work = scratch / f"changes-{number}", scratch / f"work-{number}"
            changes.mkdir()
            work.mkdir()
            self.layers[path] = changes
            self.command += ["--overlay-src", str(path), "--overlay", str(changes), str(work)]
            self.command.append(str(path))
        for path in writable:
            self.command += ["--bind", str(path), str(path)]

    def takes_writes(self) -> list[Path]:
        """An overlay copies a file's folders with it, and only root may copy another user's."""
        return [path for path in self.layers if _is_ours(path)]


@contextmanager
def in_use(scratch: Path) -> Iterator[None]:
    """Lock a sandbox's folder, and free the memory of those that a killed host left unlocked."""
    import fcntl

    for folder in MEMORY.glob(f"{PREFIX}*"):
        with suppress(OSError), (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for work in folder.glob("work-*/work"):  # The kernel leaves these unreadable.
                work.chmod(0o700)
            shutil.rmtree(folder)
    with (scratch / "new-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (scratch / "new-lock").rename(scratch / "lock")
        yield


def why_unusable() -> str | None:
    """Completes "bubblewrap …", or is ``None`` if it works here."""
    if sys.platform != "linux":
        return "exists only on Linux"
    return _probe(path) if (path := shutil.which("bwrap")) else "is not installed"


@cache
def _probe(program: str) -> str | None:
    """Containers often forbid namespaces, and releases before 0.11 have no overlays."""
    try:
        with tempfile.TemporaryDirectory(prefix=PREFIX, dir=MEMORY) as scratch:
            command = [*Bubblewrap(Path(scratch), (), Path.cwd()).command, program, "--version"]
            tried = subprocess.run(command, capture_output=True, timeout=_PROBE_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"could not start ({error})"
    said = tried.stderr.decode(errors="replace").strip()[:200]
    if "Unknown option" in said:
        return "is older than 0.11"
    return f"could not start ({said})" if tried.returncode else None


def _to_cover(cwd: Path) -> list[Path]:
    """The folders to overlay, parents first, and the sockets and pipes that lie outside them.

    A read-only mount still lets a process connect to a socket on it. An overlay does not.
    """
    mounts = _mounts()
    crossed = {parent for mount in mounts for parent in mount.parents} | {Path("/")}

    def below(folder: Path, overlayable: bool) -> Iterator[Path]:
        with suppress(OSError):
            for path in sorted(set(folder.iterdir()) - _REPLACED):
                with suppress(OSError):
                    yield from visit(path, mounts.get(path, overlayable))

    def visit(path: Path, overlayable: bool) -> Iterator[Path]:
        if not overlayable and path not in crossed:
            return  # Even a look at a network mount can hang.
        mode = path.lstat().st_mode
        if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
            yield path
        elif path in crossed:  # An overlay would hide the mounts below it.
            yield from below(path, overlayable)
        elif stat.S_ISDIR(mode) and os.access(path, os.R_OK | os.X_OK):
            yield path

    covered = list(below(Path("/"), mounts.get(Path("/"), False)))
    # The user's own folders get overlays of their own, so that none of another's is copied.
    for used in (Path.home().resolve(), cwd):
        ours = list(takewhile(_is_ours, (used, *used.parents)))
        if ours and ours[-1] not in covered and not set(covered).isdisjoint(ours[-1].parents):
            covered.append(ours[-1])
    return covered


def _is_ours(path: Path) -> bool:
    with suppress(OSError):
        return os.geteuid() in (0, path.stat().st_uid)
    return False


def _mounts() -> dict[Path, bool]:
    """For each mount point, whether an overlay can and should cover it."""
    mounts = {}
    for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines():
        mount, _, filesystem = line.partition(" - ")
        *_, point, options = mount.split()[:6]
        point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), point)
        mounts[Path(point)] = filesystem.split()[0] in _OVERLAYABLE and options.startswith("rw")
    return mounts
