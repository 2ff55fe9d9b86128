"""Four weeks of simulated customers, served by the demo agent through the real SDK."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from steptrace.delivery.transport import HttpTransport, UnreachableError
from steptrace.event import Step
from steptrace.recording import runtime
from steptrace.times import to_iso
from steptrace_analysis.contract.errors import UnavailableError
from steptrace_app.demo import agent, shop

BROKEN_TASK_ID = "refund-A-1001"
SILENT_TASK_ID = "refund-A-1002"
RELEASES = {"1.8.0": agent.previous, "1.9.0": agent.retrying, "1.9.1": agent.fixed}

_DAYS = 28
_RELEASED_DAYS_AGO = 6
_ROLLOUT = 0.8
_FLUSH_EVERY = 2000  # Tasks; their events fit the SDK's queue.
_FLUSH_TIMEOUT_S = 120.0
_BUSY_BY_UTC_HOUR = (4, 7, 9, 8, 6, 7, 8, 8, 7, 6, 6, 8, 9, 8, 6, 4, 3, 2, 2, 1, 1, 1, 2, 3)
_MODELS = {"gpt-4.1-2025-04-14": 4, "gpt-4.1-mini-2025-04-14": 4, "claude-sonnet-4-5-20250929": 2}
_GOALS = {"refund": 42, "order_status": 30, "change_address": 14, "returns_question": 14}
_MESSAGES = {
    "refund": (
        "订单 {order} 退款没到账，请补偿",
        "{order} 的退款等了五天还没收到",
        "My refund for order {order} never arrived",
    ),
    "order_status": ("订单 {order} 到哪了？", "{order} 怎么还没到", "Where is my order {order}?"),
    "change_address": (
        "请把订单 {order} 的地址改成 杭州市西湖区示例路 {house} 号",
        "Please send order {order} to {house} Example Street",
    ),
    "returns_question": ("买错了可以退货吗？", "How long do I have for a return?"),
}
_TROUBLES: dict[shop.Trouble | None, float] = {
    None: 85,
    "orders_busy": 6,
    "carrier_stuck": 4,
    "no_such_order": 2,
    "payout_timeout": 2,
    "model_down": 1,
}


@dataclass
class Visit:
    """One customer's message, and the world in which the agent meets it."""

    at: datetime
    message: str
    version: str
    scene: shop.Scene
    context: dict[str, Any] = field(default_factory=dict)
    killed: bool = False
    """The agent's process dies during the task."""


class Simulation(runtime.Runtime):
    """The SDK with a simulated clock and seeded ids."""

    def __init__(self, url: str | None, seed: int) -> None:
        super().__init__(url)
        self._random = random.Random(f"runtime {seed}")
        self._now_ns = 0
        self._events_left: int | None = None

    def serve(self, visit: Visit) -> None:
        self._now_ns = int(visit.at.timestamp() * 1e6) * 1000
        self._events_left = self._random.randint(2, 4) if visit.killed else None
        visit.scene.spend = self._spend
        usual, shop.scene = shop.scene, visit.scene
        try:
            with runtime.use(self), suppress(ConnectionError):
                RELEASES[visit.version](visit.message, **visit.context)
        finally:
            shop.scene = usual

    def emit(self, event: Step) -> None:
        if self._events_left == 0:
            return
        if self._events_left:
            self._events_left -= 1
        self.delivery.emit(event)

    def wall_ns(self) -> int:
        return self._now_ns

    def monotonic_ns(self) -> int:
        self._now_ns += 50_000
        return self._now_ns

    def new_id(self, size: int) -> str:
        return self._random.randbytes(size).hex()

    def _spend(self, typical_ms: float) -> None:
        self._now_ns += int(typical_ms * self._random.lognormvariate(0, 0.35) * 1e6)


def generate(
    url: str,
    *,
    tasks: int = 3000,
    now: datetime | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> str:
    """Send the traffic to the collector at ``url``, and return the id of the broken task.

    ``progress`` gets the number of tasks done, and the total. When this returns, all is stored.
    """
    planned = visits(tasks, now or datetime.now(UTC), seed)
    simulation = Simulation(url, seed)
    try:
        _post_scores(url, list(_scores(planned, random.Random(f"scores {seed}"))))
        for done, visit in enumerate(planned, 1):
            simulation.serve(visit)
            due = done % _FLUSH_EVERY == 0 or done == len(planned)
            if due and not simulation.delivery.flush(_FLUSH_TIMEOUT_S):
                raise UnavailableError(f"The collector at {url} did not store the demo's traffic.")
            if progress:
                progress(done, len(planned))
    finally:
        simulation.delivery.close(0)
    return BROKEN_TASK_ID


def visits(tasks: int, now: datetime, seed: int) -> list[Visit]:
    """In order of time. The last is the broken task, and before it comes the silent failure."""
    rng = random.Random(seed)
    latest = now - timedelta(minutes=3)
    planned: list[Visit] = []
    for number, at in enumerate(sorted(_moment(rng, latest) for _ in range(tasks - 1))):
        released = at > now - timedelta(days=_RELEASED_DAYS_AGO) and rng.random() < _ROLLOUT
        visit = _visit(rng, at, f"A-{2000 + number}", "1.9.0" if released else "1.8.0")
        user, conversation = f"u_{rng.randrange(max(tasks // 4, 1)):04d}", f"conv_{number:05d}"
        if planned and rng.random() < 0.2:  # The same customer has another question.
            user, conversation = (planned[-1].context[k] for k in ("user_id", "conversation_id"))
        ticket = f"tk-{rng.getrandbits(48):012x}"
        visit.context |= {"task_id": ticket, "user_id": user, "conversation_id": conversation}
        planned.append(visit)
    if planned:
        scene = shop.Scene(amount=45.9, channel="card", trouble="misread")
        context = planned[-1].context | {"task_id": SILENT_TASK_ID, "goal": "refund"}
        message = _MESSAGES["refund"][1].format(order="A-1002")
        planned[-1] = Visit(planned[-1].at, message, planned[-1].version, scene, context)
    broken = Visit(latest, _MESSAGES["refund"][0].format(order="A-1001"), "1.9.0", shop.Scene())
    broken.context = {"task_id": BROKEN_TASK_ID, "goal": "refund", "user_id": "u_0001"}
    broken.context["conversation_id"] = "conv_A-1001"
    return [*planned, broken]


def _moment(rng: random.Random, latest: datetime) -> datetime:
    while True:
        at = latest - timedelta(days=rng.uniform(0, _DAYS))
        if rng.uniform(0, max(_BUSY_BY_UTC_HOUR)) < _BUSY_BY_UTC_HOUR[at.astimezone(UTC).hour]:
            return at


def _pick(rng: random.Random, weights: dict[Any, Any]) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]


def _visit(rng: random.Random, at: datetime, order: str, version: str) -> Visit:
    goal = _pick(rng, _GOALS)
    statuses = {
        "refund": {"REFUND_FAILED": 8, "REFUNDED": 2},
        "change_address": {"PAID": 9, "SHIPPED": 1},
    }
    scene = shop.Scene(
        status=_pick(rng, statuses.get(goal, {"SHIPPED": 1})),
        amount=round(rng.lognormvariate(4.9, 0.85), 1),
        channel=_pick(rng, {"wallet": 7, "card": 3}),
        risk=0.95 if rng.random() < 0.02 else round(rng.uniform(0.01, 0.4), 2),
        model=_pick(rng, _MODELS),
        trouble=_pick(rng, _TROUBLES),
    )
    message = rng.choice(_MESSAGES[goal]).format(order=order, house=rng.randint(1, 200))
    killed = goal != "returns_question" and rng.random() < 0.01
    return Visit(at, message, version, scene, {"goal": goal}, killed)


def _scores(planned: list[Visit], rng: random.Random) -> Iterator[dict[str, Any]]:
    """Some customers rate the conversation, and a few routine answers are judged wrong."""
    for visit in planned[:-1]:
        scene = visit.scene
        score = {"task_id": visit.context["task_id"], "source": "simulated"}
        score["created_at"] = to_iso(visit.at + timedelta(minutes=2))
        refused = (visit.version, scene.status, scene.channel) == (
            "1.9.0",
            "REFUND_FAILED",
            "wallet",
        )
        if scene.trouble == "misread":
            yield score | {"name": "success", "value": False}
        elif rng.random() < 0.06:
            stars = rng.randint(1, 2) if refused or visit.killed else rng.randint(3, 5)
            yield score | {"name": "rating", "value": stars}
        elif visit.context["goal"] == "returns_question" and rng.random() < 0.04:
            yield score | {"name": "success", "value": False, "comment": "定制商品不适用 7 天退货"}


def _post_scores(url: str, scores: list[dict[str, Any]]) -> None:
    """Sent first, so that a collector that is not there is noticed at once."""
    try:
        transport = HttpTransport(url)
        path, body = ("/v1/scores", json.dumps(scores).encode()) if scores else ("/healthz", None)
        status, answer = transport.request(path, body)
    except UnreachableError as error:
        raise UnavailableError(f"The demo's traffic was not sent: {error}.") from None
    if status != 200:
        raise UnavailableError(f"{url}{path} answered {status}: {answer[:300]!r}")
