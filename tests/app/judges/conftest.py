import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PASS = {"reason": "All is well.", "verdict": "pass", "cause": None, "step": None}
FAIL = {"reason": "It paid 1290, not 129.", "verdict": "fail", "cause": "wrong_amount", "step": 2}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}


def completion(answer, usage=USAGE, finish="stop"):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return 200, {
        "choices": [{"message": {"content": text}, "finish_reason": finish}],
        "usage": usage,
    }


class Provider(BaseHTTPRequestHandler):
    """Gives the server's ``replies`` in order, and the last one from then on."""

    def do_POST(self):
        mock = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
        status, reply = mock.replies.pop(0) if len(mock.replies) > 1 else mock.replies[0]
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as mock:
        mock.requests, mock.replies = [], [completion(FAIL)]
        mock.url = f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


def toml(model, more=""):
    """A call with ``USAGE`` costs $0.011."""
    return f"""
[[prices]]
model = "mock"
input = 10
output = 20

[judges.policy]
model = "mock"
base_url = "{model.url}"
checklist.wrong_amount = "A refund equals what was paid."
{more}
"""


def refund(task_id, request="Refund order A-1", **more):
    own = {"task_id": task_id, **more}
    return [
        own | {"step_id": "task", "kind": "task", "input": request, "terminal": "completed"},
        own | {"step_id": "get", "seq": 1, "tool_name": "get_order", "tool_result": {"paid": 129}},
        own | {"step_id": "pay", "seq": 2, "tool_name": "refund", "tool_args": {"amount": 1290}},
    ]
