"""Finding the agent's function by its name."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_replay.contract import advice

_CONTEXT = ("history", "user_id", "conversation_id")


def context_parameters(agent: Callable[..., Any]) -> dict[str, bool]:
    """Those after the input that a replay fills in, and whether each is required."""
    others = list(inspect.signature(agent).parameters.values())[1:]
    return {one.name: one.default is one.empty for one in others if one.name in _CONTEXT}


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
                "packages. Run from the folder that holds it, or set the agent's cwd in "
                "steptrace.toml."
            ) from None
        traceback.print_exc()
        problem = f"Importing {module_name} raised {error!r}."
        if isinstance(error, ImportError):
            problem += f" Install what it needs for {sys.executable}, or {advice.OWN_PYTHON}."
        raise BadInputError(problem) from None
    try:
        for name in path.split("."):
            found = getattr(found, name)
        inspect.signature(found).bind(None, **context_parameters(found))
    except AttributeError:
        raise BadInputError(f"The module {module_name} has no function {path!r}.") from None
    except (TypeError, ValueError):
        raise BadInputError(
            f"{spec} must be a function of one argument: the input. "
            f"It may also take {', '.join(_CONTEXT)}."
        ) from None
    return found  # type: ignore[no-any-return]
