"""Records every scenario of the agents with conversations, as they were run on another day."""

import asyncio
import functools
import gc
import importlib
import inspect
import sys

import openai
import time_machine
import tracing
from pydantic_ai.exceptions import ModelHTTPError


def turn(framework, name, function, *arguments):
    try:
        with tracing.ticket(f"{framework}-{name}"):
            if inspect.isawaitable(result := function(*arguments)):
                loop.run_until_complete(result)
    except (ModelHTTPError, openai.RateLimitError):
        assert name == "limited"


if __name__ == "__main__":
    gc.disable()
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    time_machine.travel(float(sys.argv[1])).start()
    for framework in sys.argv[2:]:
        importlib.import_module(f"turns_{framework}").record(functools.partial(turn, framework))
