"""From the SDK through a real server to a replay, and back."""

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import steptrace
from steptrace_analysis.contract.errors import NotFoundError
from steptrace_replay import replay
from tests.replay import stored_agent
from tests.replay.support import replay_here


@pytest.fixture
def sending(server, monkeypatch):
    monkeypatch.setenv("STEPTRACE_URL", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_awkward_values_survive_the_store(server, sending):
    task_id = "stored/退款 #1?"
    stored_agent.handle({"id": task_id})
    assert steptrace.flush()
    original = server.service.get_task(task_id)

    result = replay(task_id, stored_agent.handle)

    assert (result["verdict"], result["divergences"]) == ("identical", [])
    copy = server.service.get_task(result["replay_task_id"])
    assert (copy["origin"], copy["replay_of"], copy["step_count"]) == ("replay", task_id, 9)
    assert (original["cost_usd"] > 0, copy["cost_usd"]) == (True, 0)
    assert server.service.get_task(task_id) == original


def test_an_unknown_task(sending):
    with pytest.raises(NotFoundError, match="never-recorded"):
        replay("never-recorded", "agent:handle")


def test_host_spans_join_their_own_task_and_do_not_disturb_replay(server, sending):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces")))
    span = provider.get_tracer("host").start_as_current_span

    @steptrace.tool
    def query(name):
        with span(f"SELECT {name}"):
            return 1

    def agent(name):
        with steptrace.task(name, input=name) as task:
            task.finish(output=query(name))

    with span("POST /batch"):
        agent("joined-a"), agent("joined-b")
    assert steptrace.flush()
    provider.shutdown()
    for name in ("joined-a", "joined-b"):
        task = server.service.get_task(name)
        selects = [step["name"] for step in task["steps"] if "SELECT" in step.get("name", "")]
        assert (selects, task["outcome"]) == ([f"SELECT {name}"], "completed")
        assert replay_here(task, agent)["verdict"] == "identical"
