"""Load with a known right answer, and the ways in which a server is stopped under it."""

import functools
import itertools
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager

import httpx2
import msgspec

from steptrace_analysis.contract.service import Selection

EVENTS_PER_REQUEST = 20
_MOST_REQUESTS = 2000


@functools.cache
def _noise():
    return random.Random(0).randbytes(2**23).hex()


class Load:
    """Each request is one task. It must be whole, and there if it was acknowledged."""

    def __init__(self, seed=0, payload_bytes=2000):
        self.acknowledged = set()
        self.statuses = Counter()
        self.retry_after = set()
        self._seed = seed
        self._payload_bytes = payload_bytes
        self._numbers = itertools.count()

    def request(self, number):
        rng, size = random.Random(f"{self._seed} {number}"), self._payload_bytes
        starts = [rng.randrange(len(_noise()) - size) for _ in range(EVENTS_PER_REQUEST)]
        call = {"task_id": f"load-{number}", "tool_name": "t", "input_tokens": 3}
        return [
            {**call, "seq": n, "tool_result": _noise()[start : start + size]}
            for n, start in enumerate(starts)
        ]

    def send(self, http, number=None):
        number = next(self._numbers) if number is None else number
        response = http.post("/v1/steps", content=msgspec.json.encode(self.request(number)))
        self.statuses[response.status_code] += 1
        if response.status_code == 200:
            self.acknowledged.add(number)
        else:
            self.retry_after.add(response.headers.get("retry-after"))
        return response

    @contextmanager
    def running(self, url, senders=3):
        stop = threading.Event()

        def sender():
            with httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=60) as http:
                for _ in range(_MOST_REQUESTS):
                    try:
                        is_busy = self.send(http).status_code == 503
                    except httpx2.TransportError:
                        return
                    if stop.wait(0.2 if is_busy else 0):
                        return

        threads = [threading.Thread(target=sender) for _ in range(senders)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def wait_for(self, more):
        target = len(self.acknowledged) + more
        until(lambda: len(self.acknowledged) >= target)

    def check(self, service):
        stored, cursor = {}, None
        while True:
            page = service.find_tasks(Selection(), limit=10_000, cursor=cursor)
            stored |= {t["task_id"]: (t["step_count"], t["input_tokens"]) for t in page["tasks"]}
            if not (cursor := page["next_cursor"]):
                break
        lost = {f"load-{number}" for number in self.acknowledged} - set(stored)
        assert not lost, f"acknowledged and lost: {sorted(lost)}"
        assert set(stored.values()) == {(EVENTS_PER_REQUEST, 3 * EVENTS_PER_REQUEST)}


def until(condition, timeout_s=120, every_s=0.002):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(every_s)


def kill_at_random(server, load, rng):
    with load.running(server.url):
        load.wait_for(rng.randint(1, 30))
        time.sleep(rng.random() / 10)
        server.process.kill()


def kill_in_checkpoint(server, load):
    """Only a checkpoint writes to the main file, and it ends by emptying the log."""
    with load.running(server.url):
        written = server.db.stat().st_mtime_ns
        until(lambda: server.db.stat().st_mtime_ns != written, every_s=0.0005)
        server.process.kill()
    server.process.wait()
    return any(log.stat().st_size for log in server.db.parent.glob(f"{server.db.name}.wal*"))
