import os
import subprocess
import sys
from pathlib import Path

import pytest

from steptrace_analysis.comparing.compare import compare_tasks
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.ledger import keeping_a_ledger
from tests.replay.provider import provider
from tests.support import ROOT


def script(request):
    """It looks up an order that nobody mentioned, and answers through the output tool."""
    offered = [tool["function"]["name"] for tool in request.get("tools", ())]
    if "query_order" in offered and len(request["messages"]) == 1:
        call = {"name": "query_order", "arguments": {"order_id": "A-7777"}}
    elif offered:
        call = {"name": "Summary", "arguments": {"text": "晚到了"}}
    else:
        return {"role": "assistant", "content": "好的"}
    return {"role": "assistant", "tool_calls": [call | {"id": f"call_{call['name']}"}]}


@pytest.fixture(scope="module")
def recorded(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    with pytest.MonkeyPatch.context() as patch, keeping_a_ledger(folder, patch) as ledger:
        patch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        with provider(patch, script):
            path = os.pathsep.join([str(folder), str(ROOT), str(ROOT / "examples")])
            environment = os.environ | {"PYTHONPATH": path, "PREFIX": "graph"}
            command = [sys.executable, "-B", "-m", "tests.replay.graph_agent"]
            subprocess.run(command, env=environment, check=True)
        assert ledger.entries() == 2
        yield lambda what: server.service.get_task(f"graph-{what}"), ledger


def test_a_node_and_a_checkpointer_change_nothing(recorded, level):
    def files():
        return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    before = files()
    with Workers(sys.path, warm=False) as workers:
        replayer = Replayer("tests.replay.graph_agent:handle", workers)
        result, _ = replayer.replay(recorded[0]("mails"), {})
    assert (result["verdict"], result["isolation"]["level"]) == ("identical", level), result
    assert [Path(file).name for file in result["isolation"]["files"]] == [
        "outbox.txt",
        "threads.db",
    ]
    assert files() == before


def test_output_tools_pass_and_a_way_around_the_hook_does_not(recorded, without_bubblewrap, server):
    task, ledger = recorded
    with Workers(sys.path) as workers:
        replayer = Replayer("tests.replay.graph_agent:handle", workers, store=server.service)
        (looked, copy), (extracted, _), (bypassed, _) = (
            replayer.replay(task(what), {}) for what in ("looks", "extracts", "bypasses")
        )
    assert (looked["verdict"], extracted["verdict"]) == ("identical",) * 2, (looked, extracted)
    assert (bypassed["divergences"][-1]["type"], ledger.entries()) == ("unmocked_tool", 0)
    assert task("looks")["finding_types"] == copy["finding_types"] == ["ungrounded_argument"]
    assert compare_tasks(task("looks"), copy)["findings_new"] == []
