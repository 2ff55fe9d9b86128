"""Records the agents with conversations once, for the tests of turns and of approvals."""

import functools
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from steptrace_analysis.messages import normalise_messages
from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from steptrace_replay.recorded.prompts import describe_tools
from tests.ledger import keeping_a_ledger
from tests.replay.provider import provider
from tests.support import ROOT

FRAMEWORKS = ["langgraph", "pydantic_ai", "loop", "openai_agents"]
"""The last calls ``steptrace.instrument()``, which would trace the others too."""
PATH = [str(ROOT / "tests" / "frameworks" / "agents"), str(ROOT / "examples")]


def script(request):
    """It calls the tool that the user's message names, and then says how much it has read."""
    messages = normalise_messages(request)
    words = messages[-1].get("content", "").split()
    if words[1:] == ["429"]:
        return 429
    if messages[-1]["role"] == "user" and words[1] in describe_tools(request.get("tools", ())):
        call = {"id": f"call_{len(messages)}", "name": words[1], "arguments": {"order": words[2]}}
        return {"role": "assistant", "tool_calls": [call]}
    return {"role": "assistant", "content": f"I have read {len(messages)} messages."}


class Recorded:
    def __init__(self, server, ledger, workers):
        self.server, self._ledger, self._workers = server, ledger, workers
        self.task = functools.cache(server.service.get_task)

    def replay(self, task_id, plan=None, change=None):
        """``change`` is the variable that makes the agent differ. No tool's body may run."""
        agent = f"turns_{task_id.partition('-')[0]}:handle"
        with pytest.MonkeyPatch.context() as patch:
            if change:
                patch.setenv(change, "1")
            replayer = Replayer(agent, self._workers[change])
            # It may connect to the ledger, so that a body that ran would show there.
            allowed = {"allow_hosts": [f"127.0.0.1:{self._ledger.port}"]}
            result, copy = replayer.replay(self.task(task_id), allowed | (plan or {}))
        assert self._ledger.entries() == 0
        return result, copy

    def run_case(self, task_id, text):
        """The case has to pass. Returns the steps of its run."""
        steps = []
        options = Options(f"turns_{task_id.partition('-')[0]}:handle", import_path=PATH)
        with Runner(options, lambda case, trial, events: steps.extend(events)) as runner:
            [result] = runner.run(parse_cases(text, "case.yaml"))
        assert result["status"] == "passed", result["trials"]
        return steps

    def assert_identical(self, task_id):
        result, copy = self.replay(task_id)
        assert result["verdict"] == "identical", told(result)
        for figure in ("outcome", "model_calls", "tool_calls", "tool_failures"):
            assert copy[figure] == self.task(task_id)[figure], figure
        return copy


def told(result):
    return "\n".join(
        [result["summary"], *(d["message"] for d in result["divergences"]), result["printed"]]
    )


@contextmanager
def recording(server, folder):
    """Three days ago, in ``folder``, where the agents' databases then hold every turn."""
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        ledger = stack.enter_context(keeping_a_ledger(folder, patch))
        exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "STEPTRACE_URL": server.url}
        exporting["PYTHONPATH"] = os.pathsep.join([str(folder), *PATH])
        command = [sys.executable, "-m", "turns_recorder", str(time.time() - 3 * 86400)]
        with provider(patch, script):
            subprocess.run(
                [*command, *FRAMEWORKS], env=os.environ | exporting, input=b"y\n", check=True
            )
        assert ledger.entries() > 0
        changes = (None, "CHANGED", "CARELESS")
        yield Recorded(server, ledger, {c: stack.enter_context(Workers(PATH)) for c in changes})
