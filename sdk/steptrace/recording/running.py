"""Running a call, or handing over its answer, for each kind of Python function.

A call is the current step only while its own code runs, never while a stream's reader does.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from steptrace.policy import gate
from steptrace.policy.admission import admit, admit_async
from steptrace.recording.calls import Call
from steptrace.recording.runtime import Answer, Shape


def run(call: Call, body: Callable[[], Any], declared: Shape) -> Any:
    """The function's result. A plain function, too, may return a coroutine or a generator."""
    if gate.active is not None and declared == "awaitable":
        return _await_when_admitted(call, body)
    if gate.active is not None and declared == "async_stream":
        return _async_stream(call, body)
    admit(call)
    result = _start(call, body, declared)
    if (lazy := _LAZY.get(type(result))) is not None:
        call.set_shape(lazy[0])
        return lazy[1](call, result)
    call.end(result)
    return result


def _start(call: Call, body: Callable[[], Any], declared: Shape) -> Any:
    answer = call.ask()
    if answer is not None:
        shape = answer.shape if declared == "value" else declared
        body = _stand_in(answer, shape)
    call.activate()
    try:
        return body()
    except BaseException as error:
        call.end(error=error)
        raise
    finally:
        call.deactivate()


async def _start_when_admitted(call: Call, body: Callable[[], Any], declared: Shape) -> Any:
    """The gate may have to wait for a person, and the event loop must not wait with it."""
    await admit_async(call)
    started = _start(call, body, declared)
    call.set_shape(declared)
    return started


async def _await_when_admitted(call: Call, body: Callable[[], Any]) -> Any:
    return await _await(call, await _start_when_admitted(call, body, "awaitable"))


async def _await(call: Call, pending: Awaitable[Any]) -> Any:
    call.activate()
    try:
        result = await pending
    except BaseException as error:
        call.end(error=error)
        raise
    finally:
        call.deactivate()
    call.end(result)
    return result


def _stream(call: Call, source: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[Any], Any] = source.send
    given: Any = None
    while True:
        call.activate()
        try:
            item = resume(given)
        except StopIteration as stop:
            call.end(error=given if isinstance(given, GeneratorExit) else None)
            return stop.value
        except BaseException as error:
            call.end(error=error)
            raise
        finally:
            call.deactivate()
        call.yielded(item)
        try:
            resume, given = source.send, (yield item)
        except BaseException as thrown:
            resume, given = source.throw, thrown


async def _async_stream(call: Call, source: Any) -> AsyncGenerator[Any, Any]:
    """``source`` is the stream, or the body that makes it once the gate has let it."""
    if not inspect.isasyncgen(source):
        source = await _start_when_admitted(call, source, "async_stream")
    resume: Callable[[Any], Awaitable[Any]] = source.asend
    given: Any = None
    while True:
        call.activate()
        try:
            item = await resume(given)
        except StopAsyncIteration:
            call.end(error=given if isinstance(given, GeneratorExit) else None)
            return
        except BaseException as error:
            call.end(error=error)
            raise
        finally:
            call.deactivate()
        call.yielded(item)
        try:
            resume, given = source.asend, (yield item)
        except GeneratorExit as dropped:
            # The event loop may be closing the source itself, so don't rely on it to raise.
            call.end(error=dropped)
            if not source.ag_running:
                await source.aclose()
            raise
        except BaseException as thrown:
            resume, given = source.athrow, thrown


_LAZY: dict[type, tuple[Shape, Callable[[Call, Any], Any]]] = {
    CoroutineType: ("awaitable", _await),
    GeneratorType: ("stream", _stream),
    AsyncGeneratorType: ("async_stream", _async_stream),
}


def _stand_in(answer: Answer, shape: Shape) -> Callable[[], Any]:
    def value() -> Any:
        if answer.error is not None:
            raise answer.error
        return answer.value

    async def wait() -> None:
        if answer.wait_s and "asyncio" in sys.modules:
            await sys.modules["asyncio"].sleep(answer.wait_s)

    async def awaitable() -> Any:
        await wait()
        return value()

    def stream() -> Generator[Any, Any, None]:
        for item in answer.value or ():  # noqa: UP028 - a list has no send()
            yield item
        value()

    async def async_stream() -> AsyncGenerator[Any, Any]:
        for item in answer.value or ():
            yield item
        await wait()
        value()

    bodies: dict[Shape, Callable[[], Any]] = {
        "awaitable": awaitable,
        "stream": stream,
        "async_stream": async_stream,
    }
    return bodies.get(shape, value)
