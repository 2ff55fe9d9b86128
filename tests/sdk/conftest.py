import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from steptrace import guard
from tests.sdk.recorder import recording


@pytest.fixture
def recorded(caplog):
    """What the SDK emits. The test fails if the SDK swallowed a fault of its own."""
    guard._warned.clear()
    with recording() as recorder:
        yield recorder
    assert not [entry.exc_info for entry in caplog.get_records("call") if entry.exc_info]


@pytest.fixture
def endpoint():
    """A loopback server that gives the `statuses` in turn, then 200, and keeps what it took."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.open.wait()
            status = server.statuses.pop(0) if server.statuses else 200
            server.headers.append(self.headers)
            if status == 200:
                server.events += events
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"accepted": len(events), "rejected": []}).encode())

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.statuses, server.events, server.headers, server.open = [], [], [], threading.Event()
    server.open.set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.open.set()
    server.shutdown()
    server.server_close()
