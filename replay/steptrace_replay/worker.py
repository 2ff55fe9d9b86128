"""The process in which the agent runs: ``python -m steptrace_replay.worker FOLDER SECONDS``.

It reads ``job.json``, and appends ``[type, value]`` lines to ``report.jsonl`` as things happen,
so that a crash loses nothing and the agent's prints get in nobody's way.
"""

import importlib
import inspect
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from steptrace import runtime
from steptrace_analysis.errors import BadInputError
from steptrace_replay.process import JOB_FILE, REPORT_FILE
from steptrace_replay.result import Divergence
from steptrace_replay.session import Job, Session

_LINGER_S = 2.0
"""How long the agent's threads may carry on after it has returned."""
_ORPHAN_GRACE_S = 5.0


def main(folder: Path, timeout_s: float) -> None:
    job: Job = json.loads((folder / JOB_FILE).read_bytes())
    descriptor = os.open(folder / REPORT_FILE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    writing = threading.RLock()

    def report(kind: str, value: Any) -> None:
        with writing:
            os.write(descriptor, json.dumps([kind, value]).encode() + b"\n")

    def stop(miss: Divergence) -> NoReturn:
        # No exception: the agent could catch it, and on a thread it would stop nothing else.
        with writing:
            report("miss", miss)
            _end_everything()

    _later(timeout_s + _ORPHAN_GRACE_S, _end_everything)
    session = Session(job, lambda event: report("event", event), stop)
    runtime.active = session
    sys.argv = [job["agent"]]
    try:
        agent = load_agent(job["agent"])
    except BadInputError as error:
        report("unusable", str(error))
        _end_everything()
    report("started", None)
    report("ended", session.run(agent))
    _later(_LINGER_S, _end_everything)


def load_agent(spec: str) -> Callable[[Any], Any]:
    module_name, _, path = spec.rpartition(":")
    if not module_name or not path:
        raise BadInputError(f"{spec!r} is no agent; write module:function, as in shop.agent:handle")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    sys.path.insert(0, str(Path.cwd()))
    try:
        found: Any = importlib.import_module(module_name)
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise BadInputError(
                f"There is no module {module_name!r} in {Path.cwd()} or among the installed "
                "packages. Run from the folder that holds it."
            ) from None
        traceback.print_exc()
        raise BadInputError(f"Importing {module_name} raised {error!r}.") from None
    try:
        for name in path.split("."):
            found = getattr(found, name)
        inspect.signature(found).bind(None)
    except AttributeError:
        raise BadInputError(f"The module {module_name} has no function {path!r}.") from None
    except (TypeError, ValueError):
        raise BadInputError(f"{spec} must be a function of one argument: the input.") from None
    return found  # type: ignore[no-any-return]


def _later(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()


def _end_everything() -> NoReturn:
    """The worker leads a session of its own, so its group is itself and the agent's children."""
    if hasattr(os, "killpg") and os.getsid(0) == os.getpgrp():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
