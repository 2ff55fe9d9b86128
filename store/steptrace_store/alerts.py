"""Alerts, current and past. They are no function of the events, so a rebuild leaves them alone."""

from typing import Any

import sqlalchemy as sa

from steptrace_analysis.alerts.shapes import Alert
from steptrace_analysis.jsontext import dumps, loads
from steptrace_store.arrow import to_arrow
from steptrace_store.engine import Append, Engine, Remove
from steptrace_store.tables import alerts


def save(engine: Engine, alert: Alert) -> None:
    is_open = alert["resolved_at"] is None or bool(alert["delivery"]["waiting"])
    row = {**alert, "is_open": is_open, "body": dumps(alert).decode()}
    same = alerts.c.alert_id == alert["alert_id"]
    engine.write([Remove(alerts, same), Append(alerts, to_arrow(alerts, [row]))])


def open_alerts(engine: Engine) -> list[Alert]:
    """Those that are firing or have a message waiting, oldest first."""
    statement = sa.select(alerts.c.body).where(alerts.c.is_open)
    return _read(engine, statement.order_by(alerts.c.fired_at, alerts.c.alert_id))


def latest(engine: Engine, limit: int) -> list[Alert]:
    """The open ones and then the rest, each newest first."""
    order = (alerts.c.is_open.desc(), alerts.c.fired_at.desc(), alerts.c.alert_id)
    return _read(engine, sa.select(alerts.c.body).order_by(*order).limit(limit))


def _read(engine: Engine, statement: sa.Select[Any]) -> list[Alert]:
    return [loads(row["body"]) for row in engine.query(statement)]
