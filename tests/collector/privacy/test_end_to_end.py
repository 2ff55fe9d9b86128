"""From a real agent's process, through a spool, file or socket, to the store."""

from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.jsontext import dumps
from steptrace_collector.exporting.archive import record_to_json
from tests import spans
from tests.sdk.agents import run_agent, spooling
from tests.sdk.redaction.samples import KEY, RANDOM
from tests.servers import free_port, serving

AGENT = """
KEY = os.environ["SECRET"]
@steptrace.tool
def fetch(url, note):
    return {"a": [{"b": '{"c": "%s"}' % KEY}]}
@steptrace.tool
def fail():
    raise PermissionError(f"bad key {KEY}", {"password": KEY[8:]})
with steptrace.task("leaky", input=KEY, extra=KEY):
    fetch(f"https://li:{KEY[8:]}@a.cn/?api_key={KEY[8:]}", f"用{KEY}")
    try: fail()
    except PermissionError: pass
"""


def test_one_secret_through_every_door_is_in_none_of_the_bytes(tmp_path):
    port = free_port()
    variables = spooling(f"http://127.0.0.1:{port}", tmp_path / "spool")
    _, logged = run_agent(AGENT, SECRET=KEY, **variables)
    run_agent(AGENT, SECRET=KEY, STEPTRACE_FILE=tmp_path / "steps.jsonl")
    spooled = b"".join(path.read_bytes() for path in (tmp_path / "spool").rglob("*.jsonl"))
    assert b"[REDACTED:key]" in spooled

    span = spans.span(1, 1, spans.CHAT | {"http.url": f"https://a.cn/?token={RANDOM}", "k": KEY})
    span["status"] = {"code": 2, "message": KEY}
    log = {"traceId": span["traceId"], "spanId": span["spanId"], "body": {"stringValue": KEY}}
    old = Record("step", "old", "1", {"task_id": "old", "step_id": "1", "input": KEY})
    endpoints = {
        "steps": [{"task_id": "raw", "tool_args": {"a": KEY}}, {"task_id": "x", "latency_ms": KEY}],
        "scores": [{"task_id": "raw", "name": "note", "value": KEY, "comment": KEY}],
        "traces": spans.request(span),
        "logs": {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]},
        "records": [record_to_json(old)],
    }
    with serving(tmp_path / "a.duckdb", "--port", port) as server:
        run_agent("assert steptrace.flush()", **variables)
        answers = [
            server.http.post(f"/v1/{endpoint}", json=body) for endpoint, body in endpoints.items()
        ]
        assert [answer.status_code for answer in answers] == [200] * 5
        # The database compresses, so what it holds is also read back.
        records = list(server.service.export(Selection()))
        shown = dumps([records, server.service.status(), [answer.text for answer in answers]])
        marked = [step["redacted"] for step in server.service.get_task("leaky")["steps"]]
    assert {record.kind for record in records} == {"step", "score", "span", "log"}
    assert {"old", "raw"} < {record.stream for record in records}
    assert marked == [
        ["attributes", "input"],
        ["tool_args", "tool_result"],
        ["attributes", "error_message"],
    ]
    on_disk = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    for data in (spooled, logged.encode(), shown, on_disk):
        assert RANDOM[:10].encode() not in data
