"""The script that starts the worker in any Python: ``start.py LOANS WORKER_ARGUMENTS…``.

The agent's environment need not hold steptrace, so the host lends it packages by name. The host's
folders never join ``sys.path``, where its other libraries would mix with the agent's.
"""

import importlib.util
import json
import runpy
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, TypedDict

UNFIT = 78
"""The exit status for an environment that cannot run the SDK. The last line printed says why."""


class Spare(TypedDict):
    """A library of the host's, for an environment that lacks it."""

    sign: str
    """The module whose presence shows that the environment has its own."""
    modules: dict[str, str]
    metadata: str


class Loans(TypedDict):
    ours: dict[str, str]
    """By package, the folder that holds it. These replace any release that the agent has."""
    spares: list[Spare]


class _Lender:
    def __init__(self, folders: Mapping[str, str], metadata: str | None = None) -> None:
        self._folders, self._metadata = folders, metadata

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._folders:
            return PathFinder.find_spec(name, [self._folders[name]])
        if any(lent.startswith(f"{name}.") for lent in self._folders):
            return ModuleSpec(name, None, is_package=True)  # A namespace, without its other parts.
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """OpenTelemetry finds its own parts through entry points."""
        if self._metadata:
            from importlib.metadata import PathDistribution

            found = PathDistribution(Path(self._metadata))
            if getattr(context, "name", None) in (None, found.name):
                yield found


def _has(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def main(loans: Loans) -> None:
    for name in list(sys.modules):  # A sitecustomize may have imported the agent's release.
        if name.partition(".")[0] in loans["ours"]:
            del sys.modules[name]
    sys.meta_path.insert(0, _Lender(loans["ours"]))
    for spare in loans["spares"]:
        if not _has(spare["sign"]):
            sys.meta_path.append(_Lender(spare["modules"], spare["metadata"]))
    try:
        importlib.import_module("steptrace.recording.decorators")
    except Exception as error:
        print(
            f"{sys.executable} cannot import the SDK ({error!r}). Install it in that environment, "
            "which brings the libraries that it needs: pip install PATH/TO/CLONE/sdk"
        )
        sys.exit(UNFIT)
    runpy.run_module("steptrace_replay.worker", run_name="__main__")


if __name__ == "__main__":
    main(json.loads(sys.argv.pop(1)))
