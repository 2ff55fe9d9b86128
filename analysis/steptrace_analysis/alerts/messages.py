"""An alert as the body of a webhook call."""

import html
from typing import Any

from steptrace_analysis.alerts.shapes import Alert, State
from steptrace_analysis.review.shapes import tasks_link

_SLACK_TEXT_CHARS = 2900
_SLACK_URL_CHARS = 2900


def plain_message(alert: Alert, state: State, dashboard_url: str) -> dict[str, Any]:
    """A message may arrive twice; ``alert_id`` and ``state`` together identify it."""
    is_firing = state == "firing"
    cause = alert["cause"] if is_firing else None
    return {
        "alert_id": alert["alert_id"],
        "state": state,
        "rule": alert["rule"],
        "kind": alert["kind"],
        "message": alert["message"] if is_firing else alert["resolution"],
        "value": alert["value"] if is_firing else None,
        "cause": cause,
        "fired_at": alert["fired_at"],
        "resolved_at": None if is_firing else alert["resolved_at"],
        "link": dashboard_url.rstrip("/") + tasks_link((cause or alert)["search"]),
    }


def slack_message(alert: Alert, state: State, dashboard_url: str) -> dict[str, Any]:
    """Users' text goes in as plain text, where it can neither ping a channel nor pose as a link."""
    plain = plain_message(alert, state, dashboard_url)
    lines = [f"{state.capitalize()}: {alert['rule']}", plain["message"]]
    if plain["cause"]:
        lines.append(f"Likely cause: {plain['cause']['summary']}")
    text = html.escape("\n".join(lines), quote=False)[:_SLACK_TEXT_CHARS]
    link = plain["link"] if len(plain["link"]) < _SLACK_URL_CHARS else dashboard_url
    return {
        "text": f"{text}\n<{link}>",
        "mrkdwn": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
            {"type": "section", "text": {"type": "mrkdwn", "text": f"<{link}|See the tasks>"}},
        ],
    }
