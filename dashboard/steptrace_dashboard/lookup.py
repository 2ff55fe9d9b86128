"""From pasted text to the task that it names."""

from steptrace_analysis.errors import NotFoundError, SteptraceError
from steptrace_analysis.service import Selection, Service


def named_task(service: Service, text: str) -> str | None:
    """The id of the task that ``text`` names: by task id, trace id or an unambiguous prefix."""
    # An id copied out of a log line or a JSON document brings its quotes along.
    bare = text.strip().strip("\"'`,")
    for candidate in dict.fromkeys(filter(None, (text.strip(), bare))):
        try:
            return service.get_task(candidate, limit=1)["task_id"]
        except NotFoundError:
            continue
        except SteptraceError:
            return None
    if not bare or any(character.isspace() for character in bare):
        return None
    try:
        found = service.find_tasks(Selection(bare), limit=2)["tasks"]
    except SteptraceError:
        return None
    if len(found) != 1:
        return None
    ids = [found[0]["task_id"], *found[0]["trace_ids"]]
    return ids[0] if any(known.startswith(bare) for known in ids) else None
