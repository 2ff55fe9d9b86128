import json
import subprocess
import sys

import pytest
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import steptrace
from tests.support import ROOT


@pytest.fixture
def host(monkeypatch):
    def instrument(sampler=sampling.DEFAULT_ON):
        exporter, provider = InMemorySpanExporter(), TracerProvider(sampler, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        return provider.get_tracer("host"), exporter.get_finished_spans

    return instrument


def test_host_spans_are_children_of_the_step_and_the_host_keeps_its_span(recorded, host):
    tracer, finished = host()

    @steptrace.tool
    def query():
        trace.get_current_span().set_attribute("tenant", "acme")
        tracer.start_span("SELECT").end()

    with tracer.start_as_current_span("POST /chat") as request:
        with steptrace.task("T"):
            query()
        assert trace.get_current_span() is request
    select, root = finished()
    (step,) = recorded.steps("tool")
    assert f"{select.parent.span_id:016x}" == step["step_id"]
    assert f"{root.context.trace_id:032x}" == step["trace_id"]
    assert root.attributes == {"tenant": "acme"}
    assert not recorded.task()["incomplete"]


@pytest.mark.parametrize(("sampler", "kept"), [(sampling.DEFAULT_ON, 1), (sampling.DEFAULT_OFF, 0)])
def test_the_hosts_sampler_decides_on_its_spans_and_not_on_steps(recorded, host, sampler, kept):
    tracer, finished = host(sampler)
    with steptrace.task():
        tracer.start_span("work").end()
    assert len(finished()) == kept
    assert recorded.task()["outcome"] == "completed"


SUB_AGENT = """
import json, sys, steptrace
from tests.sdk.recorder import recording
with recording() as recorder:
    with steptrace.task(headers=json.loads(sys.argv[1]), input="sub", agent_id="booker") as task:
        steptrace.tool(name="book")(lambda: task.id)()
print(json.dumps(recorder.events))
"""


def test_a_sub_agent_in_another_process_joins_by_headers(recorded):
    with steptrace.task("工单/1, a=b", input="main"):
        headers = {name.title(): value for name, value in steptrace.headers().items()}
        command = [sys.executable, "-c", SUB_AGENT, json.dumps(headers)]
        recorded.events += json.loads(subprocess.check_output(command, cwd=ROOT))
        assert recorded.task()["outcome"] == "running"
    opener, handoff, book = recorded.task()["steps"]
    assert (handoff["parent_id"], handoff["trace_id"]) == (opener["step_id"], opener["trace_id"])
    assert (book["tool_result"], recorded.task()["input"]) == ("工单/1, a=b", "main")


def test_context_that_the_host_carried_over_is_enough(recorded):
    carrier = {}
    with steptrace.task("T"):
        propagate.inject(carrier)
    token = context.attach(propagate.extract(carrier))
    steptrace.tool(name="remote")(lambda: 1)()
    context.detach(token)
    opener, call = recorded.task("T")["steps"]
    assert call["parent_id"] == opener["step_id"]


def test_headers_that_name_no_task_start_one(recorded):
    with steptrace.task(headers={"traceparent": "nonsense", "baggage": ";;"}) as task:
        pass
    assert recorded.task(task.id)["outcome"] == "completed"
