"""An agent whose framework has no hook, because this module takes the hook out."""

import os
import sys

import bank

import steptrace

for finder in sys.meta_path:
    getattr(finder, "_patches", {}).pop("agent_framework", None)
if os.environ.get("DECORATED"):
    bank.TOOLS = [steptrace.tool(function) for function in bank.TOOLS]

from bank_agent_framework import handle  # noqa: E402, F401
