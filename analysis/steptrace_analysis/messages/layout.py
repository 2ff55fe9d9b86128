"""The order of an answer's blocks, which the fields of the normal form do not show."""

from typing import Any

from steptrace_analysis.messages.form import Message

_USUAL_ORDER = {"reasoning": 0, "other": 0, "text": 1, "call": 2}


def place(message: Message, kind: str, **fields: Any) -> None:
    if message["role"] == "assistant":
        message.setdefault("layout", []).append({"type": kind, **fields})


def drop_if_usual(message: Message) -> None:
    """Most answers are one reasoning or some other parts, then one plain text, then calls."""
    layout = message["layout"]
    kinds = [entry["type"] for entry in layout]
    ranks = [_USUAL_ORDER.get(kind, -1) for kind in kinds]
    if (
        -1 not in ranks
        and ranks == sorted(ranks)
        and kinds.count("text") < 2
        and ("reasoning" not in kinds or ranks.count(0) == 1)
        and all(len(entry) < 3 for entry in layout)
    ):
        del message["layout"]
