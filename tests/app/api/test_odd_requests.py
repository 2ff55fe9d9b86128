import pytest


@pytest.mark.parametrize(
    "path", ["/v1/tasks?q=&since=&until=&limit=&cursor=", "/v1/stats?q=&since=&until=&group_by="]
)
def test_a_blank_parameter_is_not_given(server, path):
    assert server.http.get(path).status_code == 200


def test_the_parameters_beside_a_blank_one_hold(server):
    server.http.post("/v1/steps", json=[{"task_id": name} for name in ("blank=", "blank=2")])
    found = server.http.get("/v1/tasks?limit=&q=blank=&cursor=").json()["tasks"]
    assert [task["task_id"] for task in found] == ["blank="]


def test_a_health_check_may_use_head(server):
    assert server.http.head("/healthz").status_code == 200


@pytest.mark.parametrize("path", ["/", "/v1/traces/v1/traces"])
def test_an_exporter_with_a_wrong_endpoint_shows_in_the_status(server, path):
    assert server.http.post(path, json={"resourceSpans": []}).status_code == 404
    latest = server.http.get("/v1/internal/status").json()["rejections"][0]
    assert latest["reason"].startswith(f"POST {path}: no such route; send to /v1/traces")
    assert server.http.get("/").status_code == 200
