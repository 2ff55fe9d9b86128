"""Which of the tools on offer each MCP server is taken to have."""

from steptrace_replay.recorded.served_tools import served_tools


def steps(*made):
    return [{"task_id": "t", "step_id": str(number), **step} for number, step in enumerate(made)]


def offering(*names):
    return {"kind": "model", "candidates": list(names)}


def calling(name, on_server):
    request = {"kind": "span", "name": f"MCP send tools/call {on_server}"}
    return {"kind": "tool", "tool_name": name}, request


def names(lists):
    return [[tool["name"] for tool in tools] for tools in lists]


def test_prefixes_and_agents_tell_servers_apart():
    recorded = steps(
        offering("clock", "bank_pay", "bank_close", "crm_find"),
        *calling("bank_pay", "pay"),
        *calling("crm_find", "find"),
        offering("clock", "send_mail"),
    )

    lists = served_tools(recorded, [], is_local=lambda name: name == "clock")

    assert names(lists) == [["pay", "close"], ["find"], ["send_mail"]]


def test_a_tool_that_reached_a_server_is_listed_despite_a_local_namesake():
    recorded = steps(offering("pay", "close"), *calling("pay", "pay"))

    assert names(served_tools(recorded, [], is_local=lambda name: True)) == [["pay"]]
