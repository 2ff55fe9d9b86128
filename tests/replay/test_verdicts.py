"""A change is never called better, or the same, by accident."""

import json
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from steptrace_analysis.tasks.build import build_task
from steptrace_app.demo import agent as demo
from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.experiments.batch import Replayed
from steptrace_replay.experiments.trials import summarise_trials
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.replay.support import record, replay_here

AGENT = """
import os, steptrace
from openai import OpenAI, APIError

client = OpenAI(max_retries=1)

def handle(message):
    with steptrace.task(input=message) as task:
        try:
            messages = [{"role": "user", "content": message}]
            reply = client.with_options(timeout=0.5 if message == "impatient" else 60)
            reply = reply.chat.completions.create(model="gpt-4.1", messages=messages)
            task.finish(output=reply.choices[0].message.content)
        except APIError:
            task.finish("escalated")
"""


@pytest.fixture(scope="module")
def storm():
    task = record(demo.retrying, "订单 A-1001 退款没到账，请补偿")
    assert "retry_storm" in task["finding_types"]
    return task


def test_a_what_if_that_is_never_reached_proves_nothing(storm):
    assert replay_here(storm, demo.fixed)["effect"] == "better"
    for plan in (
        {"faults": [{"type": "timeout", "step": 6}]},
        {"results": [{"step": 8, "value": 1}]},
    ):
        result = replay_here(storm, demo.fixed, **plan)
        assert result["effect"] == "inconclusive" and "was not tried" in result["summary"]
        assert summarise_trials([Replayed(plan, result, None)])["decided"] == 0


def test_a_new_exception_is_worse_though_the_storm_is_gone(storm, monkeypatch):
    monkeypatch.setattr(demo, "next_state", lambda *_: {}["phase"])
    result = replay_here(storm, demo.retrying)
    assert result["findings_gone"] == ["retry_storm"]
    assert result["summary"] == "worse: the agent raised KeyError: 'phase'"


def test_an_exception_that_is_caught_outside_the_task_is_worse_too(storm, monkeypatch):
    def handler(message):
        with suppress(KeyError):
            demo.retrying(message)

    monkeypatch.setattr(demo, "next_state", lambda *_: {}["phase"])
    assert replay_here(storm, handler)["summary"] == "worse: the agent raised KeyError: 'phase'"


def test_a_finding_that_only_one_record_shows_is_no_change(storm):
    """Here the original's record hides a finding about the two calls that both runs made."""
    shared = [step["step_id"] for step in storm["steps"] if step["kind"] == "tool"][:1]
    finding = {"type": "ungrounded_argument", "step_ids": shared}
    seen_once = storm | {"findings": [*storm["findings"], finding]}
    assert replay_here(seen_once, demo.fixed)["findings_gone"] == ["retry_storm"]


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        said = asked[-1]["content"]
        if said in ("hangs", "impatient"):
            self.server.over.wait(60)
            return
        self.server.asked.append(said)
        failing = said.isdecimal() or (said == "flaky" and self.server.asked.count(said) == 1)
        message = {"role": "assistant", "content": "好的"}
        answer = (
            {"error": {"message": "no luck"}} if failing else {"choices": [{"message": message}]}
        )
        self.send_response(int(said) if said.isdecimal() else 500 if failing else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args):
        pass


@contextmanager
def live_provider(patch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.over, server.asked = threading.Event(), []
        patch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        patch.setenv("OPENAI_API_KEY", "test")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield
        server.over.set()
        server.shutdown()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Replays, against a live model, a task that got one answer and then failed."""
    folder = tmp_path_factory.mktemp("live")
    (folder / "asker.py").write_text(AGENT)

    def live(said, history=(), ending="failed", timeout_s=None, before=""):
        common = {"task_id": "T", "started_at": "2026-01-01T00:00:00.000000Z"}
        opened = {
            "step_id": "a",
            "kind": "task",
            "input": said,
            "terminal": ending,
            "output": "好的",
        }
        turn = {
            "step_id": "b",
            "kind": "model",
            "input": [*history, {"role": "user", "content": before + said}],
        }
        turn["output"] = [{"role": "assistant", "content": "好的"}]
        task = build_task("T", [common | opened, common | turn])
        return Replayer("asker:handle", workers, timeout_s).replay(task, {"model": "live"})[0]

    path = [str(folder), *sys.path]
    with pytest.MonkeyPatch.context() as patch, live_provider(patch), Workers(path) as workers:
        live.path = path
        yield live


@pytest.mark.parametrize(
    ("said", "named"), [("401", "401"), ("500", "500"), ("impatient", "did not answer")]
)
def test_a_provider_that_fails_says_nothing_of_the_agent(live, said, named):
    result = live(said)
    assert (result["effect"], result["first_divergence"]["type"]) == ("inconclusive", "provider")
    assert named in result["summary"]
    assert result["isolation"]["opened"] == ["the live model at 127.0.0.1"]


def test_a_failure_that_a_retry_made_good_does_not_count(live):
    assert live("flaky")["effect"] == "better"


def test_a_provider_that_hangs_past_the_time_limit_is_named(live):
    live("warm")
    result = live("hangs", timeout_s=3)
    assert result["summary"].startswith("inconclusive: the live model at 127.0.0.1 did not answer")


def test_a_case_whose_provider_fails_could_not_run(live):
    with Runner(Options("asker:handle", import_path=live.path)) as runner:
        [case] = runner.run(parse_cases("input: '401'\nexpected: {max_steps: 5}", "c.yaml"))
    assert case["status"] == "error" and "401" in case["trials"][0]["error"]


def test_a_model_that_saw_less_is_never_identical(live):
    earlier = [{"role": role, "content": "…"} for role in ("user", "assistant") * 4]
    assert live("and now?", ending="completed")["verdict"] == "identical"
    result = live("and now?", earlier, "completed")
    assert result["verdict"] == "diverged"
    assert result["summary"] == "inconclusive: the model saw 8 messages fewer than in the original"
    unprompted = live("and now?", [{"role": "system", "content": "Be kind."}], "completed")
    assert "no system prompt" in unprompted["summary"]
    written_in = live("and now?", ending="completed", before="User: hi\nAI: hello\n")
    assert "saw 2 lines fewer" in written_in["summary"]
