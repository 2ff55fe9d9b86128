"""A person's verdict on a task."""

import uuid

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Service


def record_verdict(
    service: Service, task_id: str, *, success: bool, note: str, source: str = "dashboard"
) -> None:
    score = {
        "task_id": task_id,
        "name": "success",
        "value": success,
        "score_id": uuid.uuid4().hex,
        "source": source,
    }
    receipt = service.add_scores([score | ({"comment": note} if note.strip() else {})])
    if receipt["rejected"]:
        raise BadInputError(receipt["rejected"][0]["reason"])
