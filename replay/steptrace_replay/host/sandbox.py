"""What stands between one worker process and the world, and what it kept from happening."""

import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

from steptrace_analysis.contract.errors import BadInputError
from steptrace_replay.contract.plan import Confinement, Plan, is_live
from steptrace_replay.contract.result import Isolation
from steptrace_replay.contract.run import Run
from steptrace_replay.host import bubblewrap
from steptrace_replay.host.gateway import serving_gateway
from steptrace_replay.worker.diversion import SQLITE_SIDECARS, real_path_of

Wanted = Literal["auto", "required", "python"]
VARIABLE = "STEPTRACE_ISOLATION"

_BY_OS = "Isolated by bubblewrap: no network, and changes to files were thrown away."
_BY_PYTHON = (
    "Isolated by Python only, because {}. Connections and writes made by C or Rust code, such as "
    "psycopg or gRPC, cannot be seen or stopped."
)
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_WAL_VERSION = b"\2\2"


@dataclass(frozen=True)
class Access:
    """What a plan opens up. A worker serves only plans that open the same."""

    live: bool
    hosts: tuple[str, ...]
    paths: tuple[Path, ...]
    real_tools: tuple[str, ...]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        paths = (Path(path).expanduser().resolve() for path in plan.get("allow_write", ()))
        hosts, real_tools = plan.get("allow_hosts", ()), plan.get("real_tools", ())
        return cls(is_live(plan), tuple(hosts), tuple(paths), tuple(real_tools))


class Sandbox:
    """Raises ``BadInputError`` if the isolation that is wanted cannot be had."""

    def __init__(self, access: Access, wanted: str, cwd: Path) -> None:
        self._access, self._cleanup = access, ExitStack()
        self._why_not_os = _why_not_os(access, wanted)
        by_os = self._why_not_os is None
        for path in access.paths:
            if not path.parent.is_dir():
                raise BadInputError(f"{path} cannot be allowed: there is no folder {path.parent}.")
        scratch = tempfile.TemporaryDirectory(
            prefix=bubblewrap.PREFIX, dir=bubblewrap.MEMORY if by_os else None
        )
        self.folder = Path(self._cleanup.enter_context(scratch), "shared").resolve()
        """The worker sees this folder as it is, under the same name."""
        if by_os:
            self._cleanup.enter_context(bubblewrap.in_use(self.folder.parent))
        self._diverted = self.folder / "diverted"
        self._diverted.mkdir(parents=True)
        self.command: list[str] = []
        self._layers: dict[Path, Path] = {}
        self._to_create: list[Path] = []
        self.confinement = Confinement(
            by_os=by_os,
            scratch=str(self.folder),
            diverted=str(self._diverted),
            allowed=[*map(str, access.paths)],
            overlaid=[],
        )
        if by_os:
            self._use_bubblewrap(cwd)

    def _use_bubblewrap(self, cwd: Path) -> None:
        # A mount needs a path that exists. The others are moved into place after the run.
        self._to_create = [path for path in self._access.paths if not path.exists()]
        existing = [path for path in self._access.paths if path.exists()]
        self.confinement["allowed"] = [*map(str, existing)]
        self.confinement["kept"] = [*map(str, self._to_create)]
        mounted = [self.folder, *existing, *(side for path in existing for side in _wal_of(path))]
        sandbox = bubblewrap.Bubblewrap(self.folder.parent, mounted, cwd)
        self.command, self._layers = sandbox.command, sandbox.layers
        self.confinement["overlaid"] = [*map(str, sandbox.takes_writes())]
        if self._access.live or self._access.hosts:
            self.confinement["gateway"] = str(self.folder / "gateway")
            self._cleanup.enter_context(serving_gateway(self.confinement["gateway"]))

    def close(self) -> None:
        self._cleanup.close()

    def settle(self, run: Run) -> bool:
        """Say in ``run`` what isolation did. Returns whether a later run would see its files."""
        files, left_traces = {*run.logs, *run.removed}, bool(run.removed)
        for real, copy in self._copies():
            database = _database_of(real)
            if any(database.is_relative_to(path) for path in self._to_create):
                real.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, real, follow_symlinks=False)
                left_traces = True
            elif _differs(real, copy):
                files.add(str(database))
                left_traces = True
        access = self._access
        run.isolation = Isolation(
            level="python" if self._why_not_os else "os",
            summary=_BY_PYTHON.format(self._why_not_os) if self._why_not_os else _BY_OS,
            files=sorted(name.encode(errors="replace").decode() for name in files),
            opened=[
                *(f"the live model at {host}" for host in run.providers),
                *(f"the host {host}" for host in access.hosts),
                *(f"writing to {path}" for path in access.paths),
                *(f"the network and all files, for the tool {name}" for name in access.real_tools),
            ],
        )
        return left_traces

    def _copies(self) -> Iterator[tuple[Path, Path]]:
        """Each file that took a real one's place, after the real one's path."""
        for folder, changes in self._layers.items():
            yield from ((folder / copy.relative_to(changes), copy) for copy in _files_in(changes))
        for copy in _files_in(self._diverted):
            yield real_path_of(copy, self._diverted), copy


def _why_not_os(access: Access, wanted: str) -> str | None:
    if wanted not in get_args(Wanted):
        raise BadInputError(f"{VARIABLE} is {wanted!r}; use auto, required or python.")
    if wanted == "python":
        return 'the isolation setting is "python"'
    reason = (problem := bubblewrap.why_unusable()) and f"bubblewrap {problem}"
    if not reason and access.real_tools:
        reason = "a real tool needs the machine's network and files"
    if reason and wanted == "required":
        fix = "Install bubblewrap 0.11 or later" if problem else "Give the tool a stub"
        raise BadInputError(
            f"Full isolation is required, but {reason}. {fix}, or change replay.isolation in "
            f"steptrace.toml or {VARIABLE}."
        )
    return reason


def _files_in(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _database_of(path: Path) -> Path:
    """SQLite's journals count as the database that they belong to."""
    name, dash, suffix = path.name.rpartition("-")
    return path.with_name(name) if name and dash + suffix in SQLITE_SIDECARS else path


def _differs(real: Path, copy: Path) -> bool:
    """A file is copied when it is opened for writing, which is also how SQLite reads."""
    try:
        found = copy.lstat()
        if _database_of(real) != real and (real.name.endswith("-shm") or not found.st_size):
            return False
        if not stat.S_ISREG(found.st_mode) or found.st_mode != real.lstat().st_mode:
            return True
        return not filecmp.cmp(real, copy)
    except OSError:
        return True


def _wal_of(path: Path) -> list[Path]:
    """A database in write-ahead mode commits to two more files, so they are allowed with it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                header = file.read(20)
            if header.startswith(_SQLITE_HEADER) and header.endswith(_SQLITE_WAL_VERSION):
                sidecars = [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm")]
                for sidecar in sidecars:
                    if not sidecar.exists():
                        sidecar.touch()
                return sidecars
    return []
