import asyncio
import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from steptrace_analysis.contract.errors import SteptraceError
from steptrace_app.cli.serve import mcp
from steptrace_app.service.connect import connect
from tests.analysis.made_steps import call, numbered

REFUSED = call("pay", {"order": "订单1"}, error_code="KEY_REQUIRED")


def add(db, task_id, steps):
    with connect(db, create=True) as service:
        service.add_steps(numbered(steps, task_id))


async def investigate(db):
    arguments = ["-m", "steptrace_app", "mcp", "--db", db]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:

        async def ask(name, *, fails=False, **arguments):
            result = await client.call_tool(name, arguments)
            assert result.is_error is fails, result.content
            return result.content[0].text

        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {"search", "show", "explain", "diff", "stats"}
        assert all(tool.annotations.read_only_hint for tool in tools)

        (found,) = (await ask("search", q="finding:retry_storm")).splitlines()
        assert found.startswith("bad | ") and "last error: pay KEY_REQUIRED" in found
        assert "pay failed 3 times" in await ask("show", task_id="bad")
        assert "订单1" in await ask("show", task_id="bad", step=2)
        assert "'nothing'" in await ask("show", task_id="nothing", fails=True)

        # The server holds no lock between calls, and sees what was written meanwhile.
        add(db, "good", [call("look"), call("pay", result="x" * 100_000, terminal="completed")])
        assert "1. " in await ask("explain", task_id="bad")
        assert "diverge at step 2, pay" in await ask("diff", a="bad", b="good")
        assert len(await ask("show", task_id="good", step="2")) < 8000
        unlabelled = json.loads(await ask("stats", group_by="score.label"))
        assert [group["key"] for group in unlabelled["groups"]] == [None]
        stats = json.loads(await ask("stats", group_by="outcome"))
        assert (stats["tasks"], stats["success_rate"], len(stats["groups"])) == (2, 0.5, 2)


def test_an_assistant_goes_from_search_to_cause(tmp_path):
    db = str(tmp_path / "mcp.duckdb")
    add(db, "bad", [call("look"), REFUSED, REFUSED, REFUSED | {"terminal": "failed"}])
    asyncio.run(investigate(db))


def test_without_the_extra_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SteptraceError, match=r"pip install 'steptrace\[mcp\]'"):
        mcp()
