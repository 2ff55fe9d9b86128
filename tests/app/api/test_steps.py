import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.commands import run


def strict(response):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(response.content.decode("utf-8"), parse_constant=refuse)


@pytest.mark.parametrize(
    ("name", "template", "count"),
    [("one", "{0}", 1), ("array", "[{0},{1}]", 2), ("lines", "{0}\r\n\r\n{1}\n", 2)],
)
def test_a_body_may_be_one_event_an_array_or_lines_and_may_come_twice(
    server, name, template, count
):
    task_id = f"shape/{name} 单"
    body = template.format(*(json.dumps({"task_id": task_id, "seq": n}) for n in (1, 2)))
    for headers, content in (
        ({}, body),
        ({"content-encoding": "gzip"}, gzip.compress(body.encode())),
    ):
        receipt = server.http.post("/v1/steps", content=content, headers=headers).json()
        assert receipt == {"accepted": count, "rejected": []}
        assert server.http.get(f"/v1/tasks/{quote(task_id)}").json()["step_count"] == count


def test_a_request_with_no_valid_event_is_refused_by_event_and_field(server):
    response = server.http.post("/v1/steps", json=[{"task_id": "x", "latency_ms": "slow"}])
    assert response.status_code == 400
    assert "item 0: latency_ms is 'slow'" in response.json()["error"].replace('"', "'")
    assert response.json()["rejected"][0]["position"] == 0


def test_half_an_emoji_and_nan_spoil_nothing(server):
    call = '{"task_id": "odd", "tool_name": "t", "seq": %d, "tool_result": %s, "latency_ms": %s}\n'
    body = call % (1, r'"cut \ud83d"', 4) + call % (2, "[NaN, 1e999]", "Infinity")
    assert server.http.post("/v1/steps", content=body).json()["accepted"] == 2
    results = [step["tool_result"] for step in strict(server.http.get("/v1/tasks/odd"))["steps"]]
    assert results == ["cut \ufffd", ["NaN", "Infinity"]]
    (tool,) = strict(server.http.get("/v1/internal/overview?q=odd"))["tools"]
    assert tool["mean_latency_ms"] == 4


def test_a_large_result_is_whole_and_a_huge_one_is_marked_as_cut(server):
    large, huge = "单" * 400_000, "x" * 9 * 2**20
    call = {"task_id": "large", "tool_name": "t", "input_tokens": 5}
    events = [{**call, "seq": n, "tool_result": text} for n, text in enumerate((large, huge))]
    server.http.post("/v1/steps", json=events).raise_for_status()
    task = server.http.get("/v1/tasks/large").json()
    assert task["steps"][0]["tool_result"] == large
    assert task["steps"][1]["truncated"]["tool_result"] >= len(huge)
    assert task["input_tokens"] == 10


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/v1/tasks/no-such-task", 404, "'no-such-task'"),
        ("/v1/tasks?limit=lots", 400, "limit is 'lots'"),
        ("/v1/stats?group_by=colour", 400, "goal, "),
        ("/v1/stats?since=whenever", 400, "'whenever'"),
        ("/v1/tasks?q=" + "x" * 3000, 413, "2,000"),
        ("/v1/nothing", 404, "openapi.json"),
        ("/v1/steps", 405, "GET /v1/steps"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_read_names_the_value(server, path, status, words):
    response = server.http.get(path)
    assert response.status_code == status
    assert words in response.json()["error"]


def test_the_schema_describes_the_routes(server):
    schema = server.http.get("/v1/openapi.json").json()
    assert {"/v1/steps", "/v1/traces", "/v1/tasks/{task_id}", "/v1/stats"} <= set(schema["paths"])
    assert "tool_args_hash" in schema["components"]["schemas"]["Step"]["properties"]


def test_readers_and_commands_get_their_own_rows_while_senders_write(server):
    def work(n):
        task_id = f"busy-{n}"
        for seq in range(n + 1):
            server.http.post("/v1/steps", json={"task_id": task_id, "seq": seq})
            assert server.http.get(f"/v1/tasks/{task_id}").json()["step_count"] == seq + 1
        if n % 4 == 0:
            return json.loads(run("stats", "-q", task_id, "--json", "--db", server.db).stdout)[
                "steps"
            ]
        return server.http.get("/v1/stats", params={"q": task_id}).json()["steps"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == list(range(1, 9))
