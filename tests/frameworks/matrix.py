"""Records each framework's agents in ``agents/``, against a model that plays a refund."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from steptrace_analysis.messages import normalise_messages
from steptrace_replay.recorded.prompts import describe_tools
from tests.replay.provider import ANSWER, PAYOUT, provider
from tests.support import ROOT

PATH = [str(ROOT / "tests" / "frameworks" / "agents"), str(ROOT / "examples")]
PROMPT = "You are a refund agent."
CONTENT_ON_SPANS = {
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
}
_TURNS = [
    [("query_order", {"order_id": order}) for order in ("A-1001", "A-1002")],
    [("compensate_order", PAYOUT)],
    [("compensate_order", PAYOUT | {"idempotency_key": "k-1"})],
]


def python_of(framework):
    """The two environments also have two versions of the MCP client."""
    apart = ROOT / ".venv" / "frameworks" / "bin" / "python"
    return sys.executable if framework in ("openai_agents", "loop") else str(apart)


def model(request):
    """Two look-ups at once, a payout that fails, the payout with a key, and an answer."""
    tools, messages = describe_tools(request.get("tools", ())), normalise_messages(request)
    # A request that continues a stored response holds only results, whose ids say how far it is.
    last = messages[-1].get("tool_call_id", "call_-1").split("_")
    done = int(last[1]) + 1
    prefix = "bank_" if "bank_query_order" in tools else ""
    if f"{prefix}query_order" not in tools:
        calls = [("transfer_to_agent", {"agent_name": "refunds"})]
    elif done < len(_TURNS):
        calls = [(prefix + name, arguments) for name, arguments in _TURNS[done]]
    else:
        outputs = tools.keys() & {"final_result", "set_model_response", "Reply"}
        calls = [(name, {"text": ANSWER}) for name in outputs]
    if not calls:
        shaped = "json_schema" in json.dumps([request.get("response_format"), request.get("text")])
        return {"role": "assistant", "content": json.dumps({"text": ANSWER}) if shaped else ANSWER}
    made = [
        {"id": f"call_{done}_{len(messages)}_{index}", "name": name, "arguments": arguments}
        for index, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "tool_calls": made}


def record(framework, messages, url, monkeypatch, variables=CONTENT_ON_SPANS):
    """One process for all ``messages``, by task id. Afterwards no provider or server listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("BANK_PORT", str(free.getsockname()[1]))
    for name, value in {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "STEPTRACE_URL": url,
        **variables,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "AWS_EC2_METADATA_DISABLED": "true",
        "LANGSMITH_TRACING": "false",
    }.items():
        monkeypatch.setenv(name, value)
    Path("prompt.txt").write_text(PROMPT)
    runs = [f"{task_id}={message}" for task_id, message in messages.items()]
    with provider(monkeypatch, model) as server:
        server.echoed = "instructions", "tools"  # OpenInference reads them from the response.
        subprocess.run(
            [python_of(framework), "-m", "recording", f"bank_{framework}", *runs],
            env=os.environ | {"PYTHONPATH": os.pathsep.join([*PATH, str(Path.cwd())])},
            check=True,
        )
