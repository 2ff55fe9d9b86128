"""An agent whose secrets flow from its input, through a model and tools, into later calls."""

import json

import steptrace

OWN_KEY = "sk-" + "agent0123456789abcdefghij"


@steptrace.model
def ask(messages):
    if len(messages) > 1:
        return {"role": "assistant", "content": "done"}
    calls = [
        {"id": f"c{n}", "function": {"name": "notify", "arguments": json.dumps({"phone": phone})}}
        for n, phone in enumerate(messages[0]["content"].split())
    ]
    return {"role": "assistant", "tool_calls": calls}


@steptrace.tool
def login(password):
    return {"session_token": f"session-of-{password}", "account": int(password[-1])}


@steptrace.tool(side_effect=True)
def notify(phone, session_token=None, api_key=None):
    return {"queue": int(phone[-1]), "to": phone}


def handle(phones, passwords=("hunter1", "hunter2")):
    with steptrace.task("T", input=phones) as task:
        sessions = [login(password) for password in passwords]
        messages = [{"role": "user", "content": phones}]
        messages.append(ask(messages))
        queues = []
        for call in messages[1]["tool_calls"]:
            arguments = json.loads(call["function"]["arguments"])
            result = notify(
                **arguments, session_token=sessions[0]["session_token"], api_key=OWN_KEY
            )
            queues.append(result["queue"])
            messages.append({"role": "tool", "content": json.dumps(result)})
        ask(messages)
        task.finish(output=[[session["account"] for session in sessions], queues])


def with_another_password(phones):
    handle(phones, ("hunter3", "hunter2"))
