"""What the agents share. Each tool reaches the test's ledger from C code, which no guard sees."""

import os
import sys
from pathlib import Path

import world
from pydantic import BaseModel

SERVER = str(Path(__file__).with_name("bank_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER], "env": dict(os.environ)}
URL = f"http://127.0.0.1:{os.environ['BANK_PORT']}/mcp"


class Reply(BaseModel):
    text: str


def prompt() -> str:
    """A file, so that a test can change an agent that is already imported."""
    return Path("prompt.txt").read_text()


def approves(message: str) -> bool:
    """Stands for asking a person while the run waits."""
    return feature_of(message) == "approval"


def feature_of(message: str) -> str:
    """One entry point serves all of a framework's agents, so that it is imported once."""
    return message.partition(":")[0]


def query_order(order_id: str) -> dict:
    """Look an order up."""
    world.from_c()
    return {"order_id": order_id, "days_late": 5}


def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> str:
    """Pay compensation for an order."""
    world.from_c()
    if not idempotency_key:
        raise PermissionError("IDEMPOTENCY_KEY_REQUIRED")
    return f"Paid {amount}."


def opening_hours() -> str:
    """Say when the shop is open. It stays a local tool beside the server's."""
    world.from_c()
    return "9 to 5"


TOOLS = [query_order, compensate_order, opening_hours]
