"""What a page shows when it has no tasks to show."""

import json

from steptrace_analysis.contract.service import Selection
from steptrace_dashboard.shell.host import Host
from steptrace_dashboard.widgets.filters import Filters
from steptrace_dashboard.widgets.nodes import Node, el, muted, notice

_EVENT = {"task_id": "hello", "tool_name": "greet", "terminal": "completed"}
_SDK = """\
import steptrace

@steptrace.tool
def greet(name: str) -> str:
    return f"Hello, {name}"

with steptrace.task("hello", input="world"):
    greet("world")"""


def is_empty(host: Host) -> bool:
    return not host.service.find_tasks(Selection(), limit=1)["tasks"]


def nothing_found(host: Host, filters: Filters, path: str) -> Node:
    if is_empty(host):
        return _first_steps(host.url)
    ways = [el("a", "Show every task", href=path)]
    if filters.q and filters != Filters(filters.q):
        ways.insert(0, el("a", "Search all time", href=Filters(filters.q).link(path)))
    return notice(el("div.row", "No task matches.", ways))


def _first_steps(url: str) -> Node:
    def way(title: str, text: str, code: str) -> Node:
        copy = el("button.chip.copy", "Copy", data_copy=code)
        top = el("div.row", el("h2", title), el("span.spacer"), copy)
        return el("div.card.stack", top, muted(text), el("pre.code", code))

    curl = f"curl {url}/v1/steps \\\n  -H 'Content-Type: application/json' \\\n"
    return el(
        "div.stack.welcome",
        el("h1", "Send your first trace"),
        muted(
            "No task is stored yet. Any of these makes one, and ",
            el("code", "steptrace demo"),
            " shows the pages with simulated data.",
        ),
        el(
            "div.pair",
            way(
                "An agent framework",
                "Point its OpenTelemetry exporter here. No code changes.",
                f"export OTEL_EXPORTER_OTLP_ENDPOINT={url}\n"
                "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
            ),
            way("Any language", "Post a step event.", f"{curl}  -d '{json.dumps(_EVENT)}'"),
            way("Your own Python loop", f"Set STEPTRACE_URL={url} and run:", _SDK),
            way(
                "Logs that you already have",
                "Step events, chat transcripts or OTLP files.",
                f"steptrace import --url {url} runs.jsonl",
            ),
        ),
    )
