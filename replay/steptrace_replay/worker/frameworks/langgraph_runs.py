"""LangGraph: a checkpointer in memory, seeded from the recording, and answers to interrupts."""

import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from steptrace.event import Step
from steptrace_replay.recorded.earlier import in_chat_format
from steptrace_replay.worker.frameworks.langchain_values import revive
from steptrace_replay.worker.pauses import Question, refusal_in
from steptrace_replay.worker.session import active
from steptrace_replay.worker.values import rebuild

_CARRIED_OVER = ("context", "interrupt_before", "interrupt_after", "durability")


def patch(module: Any) -> None:
    graph = module.Pregel
    graph.checkpointer = property(_checkpointer, lambda g, v: vars(g).update(checkpointer=v))
    stream, astream = graph.stream, graph.astream

    @functools.wraps(stream)
    def stream_watched(self: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        yield from stream(self, _begin(self, input, config, options, "invoke"), config, **options)

    @functools.wraps(astream)
    def astream_watched(self: Any, input: Any, config: Any = None, **options: Any) -> Any:
        return astream(self, _begin(self, input, config, options, "ainvoke"), config, **options)

    graph.stream, graph.astream = stream_watched, astream_watched


def patch_savers(module: Any) -> None:
    """Opening a checkpointer, and making its tables, would need its database."""

    def disconnect(kind: Any, /, **options: Any) -> None:
        super(module.BaseCheckpointSaver, kind).__init_subclass__(**options)
        if kind.__module__ == __name__:
            return
        if opener := getattr(vars(kind).get("from_conn_string"), "__func__", None):
            if inspect.isasyncgenfunction(inspect.unwrap(opener)):
                kind.from_conn_string = classmethod(_opened_async)
            elif inspect.isgeneratorfunction(inspect.unwrap(opener)):
                kind.from_conn_string = classmethod(_opened)
        # SQLite's needs its tables, which it makes in a copy of the file.
        for name in () if "sqlite" in kind.__module__ else vars(kind).keys() & {"setup", "asetup"}:
            setattr(kind, name, _set_up)

    module.BaseCheckpointSaver.__init_subclass__ = classmethod(disconnect)


class _Done:
    def __await__(self) -> Iterator[None]:
        return iter(())


def _set_up(saver: Any) -> _Done:
    return _Done()


@contextmanager
def _opened(kind: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
    yield _stand_in(kind)


@asynccontextmanager
async def _opened_async(kind: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    yield _stand_in(kind)


def _checkpointer(graph: Any) -> Any:
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.memory import InMemorySaver

    saver = vars(graph).get("checkpointer")
    if not isinstance(saver, BaseCheckpointSaver):
        return saver
    if type(saver).__module__ != __name__:  # Savers of one class are taken to share a database.
        real: Any = saver if isinstance(saver, InMemorySaver) else type(saver)
        saver = _stand_in(real)
    saver.graph = graph
    return saver


@functools.cache
def _stand_in(real: object) -> Any:
    from langgraph.checkpoint.base import empty_checkpoint
    from langgraph.checkpoint.memory import InMemorySaver

    seen = set()

    class StandIn(InMemorySaver):
        graph: Any = None
        setup = asetup = _set_up

        def get_tuple(self, config: Any) -> Any:
            place = config["configurable"]
            if self.graph and not place.get("checkpoint_ns") and place["thread_id"] not in seen:
                seen.add(place["thread_id"])
                if values := _earlier_state(self.graph):
                    versions: Any = dict.fromkeys(values, self.get_next_version(None, None))
                    saved = empty_checkpoint()
                    saved["channel_values"], saved["channel_versions"] = values, versions
                    root: Any = {
                        "configurable": {"thread_id": place["thread_id"], "checkpoint_ns": ""}
                    }
                    self.put(root, saved, {"source": "loop", "step": 0, "parents": {}}, versions)
            return super().get_tuple(config)

    return StandIn()


def _earlier_state(graph: Any) -> dict[str, Any]:
    from langchain_core.messages import convert_to_messages

    session = active()
    state = session.earlier_state(graph.nodes)
    if "messages" not in state and session.history:
        state["messages"] = convert_to_messages(in_chat_format(session.history))
    return {
        name: rebuild(revive(value), None, graph.channels[name].ValueType)
        if name != "messages"
        else revive(value)
        for name, value in state.items()
        if hasattr(graph.channels.get(name), "ValueType")
    }


def _begin(graph: Any, given: Any, config: Any, options: dict[str, Any], invoke: str) -> Any:
    """Watch a run for interrupts. Returns its input, with the recorded answers if it resumes."""
    from langchain_core.runnables import ensure_config
    from langgraph.types import Command

    config = ensure_config(config)
    thread = {**(graph.config or {}).get("configurable", {}), **config["configurable"]}
    if not hasattr(graph.checkpointer, "graph") or thread.get("checkpoint_ns"):
        return given
    place, pauses = {"configurable": {"thread_id": thread.get("thread_id")}}, active().pauses

    def interrupts() -> dict[str, Any]:
        return {found.id: found.value for found in graph.get_state(place).interrupts}

    if isinstance(given, Command) and given.resume is not None:
        asked = interrupts()
        if answers := pauses.answers(asked):
            resume = {key: _as_asked(pause, asked[key]) for key, pause in answers.items()}
            given = dataclasses.replace(given, resume=resume)
    kept = {name: options[name] for name in _CARRIED_OVER if name in options}
    pauses.watch(
        (id(graph.checkpointer), thread.get("thread_id")),
        lambda: [Question(key, text=repr(value)) for key, value in interrupts().items()],
        lambda: getattr(graph, invoke)(Command(resume={}), config, **kept),
    )
    return given


def _as_asked(pause: Step, question: Any) -> Any:
    """A plain yes or no becomes the decisions that ``HumanInTheLoopMiddleware`` reads."""
    answer = pause["output"]
    if isinstance(answer, bool | str) and isinstance(question, dict):
        refusal = refusal_in(pause)
        decision = {"type": "approve" if refusal is None else "reject"}
        decision |= {"message": refusal} if refusal else {}
        if question.get("type") == "tool_approval":
            return decision
        with suppress(KeyError):
            return {"decisions": [decision for _ in question["action_requests"]]}
    return answer
