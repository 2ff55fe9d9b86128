"""The Python that runs the agent, and the packages that this process lends it."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from steptrace_analysis.contract.errors import BadInputError
from steptrace_replay.worker import start

_OURS = ("steptrace", "steptrace_analysis", "steptrace_replay")
_SPARES = {
    "opentelemetry-api": "opentelemetry.context",
    "importlib-metadata": "importlib_metadata",  # Older releases of that API need these two.
    "zipp": "zipp",
    "typing-extensions": "typing_extensions",
    "pyyaml": "yaml",
    "time-machine": "time_machine",
}
"""Another Python release does not see their compiled modules. Only time-machine needs its own."""
_OLDEST = (3, 11)
_ASK_VERSION = "import sys; print('Python %d %d' % sys.version_info[:2])"
_PROBE_TIMEOUT_S = 20
_FIX = "Name the interpreter of the agent's environment, such as .venv/bin/python."


def find_python(given: str | Path | None) -> str:
    """An interpreter's path, a virtual environment's folder, or a name on ``PATH``.

    Links are not followed, since a virtual environment's interpreter is one.
    """
    if given is None:
        return sys.executable
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - pathlib raises for an unknown user.
    tried = [path / "bin/python", path / "Scripts/python.exe", path]
    found = next((str(one) for one in tried if os.path.isfile(one)), None)  # noqa: PTH113
    if not (found := found or shutil.which(given)):
        raise BadInputError(f"There is no Python at {str(given)!r}. {_FIX}")
    return str(Path(found).absolute())


def worker_command(python: str, cwd: Path) -> list[str]:
    """Raises ``BadInputError`` if the worker cannot run on that interpreter."""
    loans = start.Loans(ours={name: _folder_of(name) for name in _OURS}, spares=[])
    if python != sys.executable:
        _check_version(python, cwd)
        loans["spares"] = _spares()
    # -P: a file of the agent's must not stand in for a module that the worker needs.
    # -B: bytecode would count among the files that the agent tried to change.
    return [python, "-PBu", start.__file__, json.dumps(loans)]


def is_our_library(folder: str) -> bool:
    """Whether an entry of the import path belongs to this process's Python, and to no project."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    libraries = (str(stdlib), *site.getsitepackages(), site.getusersitepackages())
    path = Path(folder)
    is_zipped_stdlib = path.suffix == ".zip" and path.parent == stdlib.parent
    return is_zipped_stdlib or any(map(path.is_relative_to, libraries))


def _check_version(python: str, cwd: Path) -> None:
    try:
        said = subprocess.run(
            [python, "-ESc", _ASK_VERSION],
            cwd=cwd,  # A version manager's shim chooses by it.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else "it did not answer"
        raise BadInputError(f"{python} cannot be run ({reason}). {_FIX}") from None
    match said.stdout.split()[-3:]:
        case [b"Python", major, minor] if major.isdigit() and minor.isdigit():
            if (int(major), int(minor)) < _OLDEST:
                raise BadInputError(
                    f"{python} is Python {int(major)}.{int(minor)}, and replay needs 3.11 or "
                    "later. Make the agent's environment with a newer one."
                )
        case _:
            problem = said.stderr.decode(errors="replace").strip()[:200]
            because = f" ({problem})" if problem else ""
            raise BadInputError(f"{python} is no working Python{because}. {_FIX}")


def _folder_of(package: str) -> str:
    return str(Path(import_module(package).__path__[0]).parent)


@cache
def _spares() -> list[start.Spare]:
    spares = []
    for name, sign in _SPARES.items():
        with suppress(metadata.PackageNotFoundError, StopIteration):
            files = metadata.files(name) or []
            about = next(Path(file.locate()).parent for file in files if file.name == "METADATA")
            modules = dict(_modules(files, depth=sign.count(".") + 1))
            spares.append(start.Spare(sign=sign, modules=modules, metadata=str(about)))
    return spares


def _modules(files: list[metadata.PackagePath], depth: int) -> Iterator[tuple[str, str]]:
    """A library's outermost modules, or those in its namespace, each with its parent folder."""
    for file in files:
        if file.suffix in (".py", ".so", ".pyd") and len(file.parts) >= depth:
            name = ".".join(part.partition(".")[0] for part in file.parts[:depth])
            yield name, str(Path(file.locate()).parents[len(file.parts) - depth])
