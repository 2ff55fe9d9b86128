"""Checks the rules on a timer. All state is in the store, so a restart carries on."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta

from steptrace.times import from_iso, to_iso
from steptrace_analysis.alerts.judging import advance, resolved
from steptrace_analysis.alerts.messages import plain_message, slack_message
from steptrace_analysis.alerts.rules import Budget, Rule
from steptrace_analysis.alerts.shapes import Alert, Delivery
from steptrace_analysis.errors import BadInputError
from steptrace_analysis.search import parse_selection
from steptrace_analysis.service import Selection
from steptrace_analysis.settings import Settings
from steptrace_app.alerts.readings import Reader
from steptrace_app.alerts.webhook import Webhook
from steptrace_app.periodic import repeating
from steptrace_collector.pipeline import rebuilding
from steptrace_store import alerts
from steptrace_store.engine import Engine

log = logging.getLogger("steptrace.alerts")

_FIRST_RETRY = timedelta(seconds=5)
_SLOWEST_RETRY = timedelta(minutes=15)
_GIVE_UP_AFTER = 100
"""Attempts, which take about a day."""


class Watcher:
    def __init__(
        self, engine: Engine, settings: Settings, url: str, settle: Callable[[], None]
    ) -> None:
        """``settle`` waits until all that was received is in the tasks."""
        for rule in settings.alerts.rules:
            _check(rule, settings)
        secret = settings.alerts.webhook
        address = os.environ.get("STEPTRACE_WEBHOOK") or (secret and secret.get_secret_value())
        self._webhook = Webhook(address.strip()) if address else None
        self._engine, self._settings, self._settle = engine, settings, settle
        self._url = settings.alerts.dashboard_url or url

    def running(self) -> AbstractContextManager[None]:
        """One thread does both jobs, so that neither overwrites the other's change to an alert."""
        every = self._settings.alerts.every
        due = 0.0

        def turn() -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + every.total_seconds()
                self.check(datetime.now(UTC))
            self.deliver(datetime.now(UTC))

        return repeating("alerts", turn, min(every, _FIRST_RETRY).total_seconds())

    def check(self, now: datetime) -> None:
        self._settle()
        if rebuilding.is_running(self._engine):
            return  # Half of the history would look like silence, or like a jump.
        firing = {a["rule"]: a for a in alerts.open_alerts(self._engine) if not a["resolved_at"]}
        reader, settings = Reader(self._engine, self._settings, now), self._settings.alerts
        for rule in settings.rules:
            alert = firing.pop(rule.name, None)
            try:
                reading = reader.read(rule, from_iso(alert["fired_at"]) if alert else None)
            except Exception:
                log.exception("could not check the alert rule %r", rule.name)
                continue
            if changed := advance(rule, alert, reading, now, settings.resolve_after):
                alerts.save(self._engine, changed)
        for alert in firing.values():
            alerts.save(self._engine, resolved(alert, "The rule was removed.", now))

    def deliver(self, now: datetime) -> None:
        """Send what is due, each rule's messages in order."""
        held_up: set[str] = set()
        for alert in alerts.open_alerts(self._engine):
            while alert["delivery"]["waiting"] and alert["rule"] not in held_up:
                due = alert["delivery"]["next_attempt_at"]
                if due and from_iso(due) > now:
                    held_up.add(alert["rule"])
                else:
                    alert["delivery"] = self._attempt(alert, now)
                    alerts.save(self._engine, alert)

    def _attempt(self, alert: Alert, now: datetime) -> Delivery:
        waiting, attempts = alert["delivery"]["waiting"], alert["delivery"]["attempts"] + 1
        form = slack_message if self._settings.alerts.format == "slack" else plain_message
        error = self._webhook.post(form(alert, waiting[0], self._url)) if self._webhook else None
        if error and attempts in (1, _GIVE_UP_AFTER):
            then = "retrying" if attempts == 1 else "giving up"
            log.warning("the alert %r was not delivered: %s; %s", alert["rule"], error, then)
        if error is None or attempts >= _GIVE_UP_AFTER:
            return Delivery(waiting=waiting[1:], attempts=0, next_attempt_at=None, error=error)
        wait = min(_FIRST_RETRY * 2 ** min(attempts - 1, 10), _SLOWEST_RETRY)
        return Delivery(
            waiting=waiting, attempts=attempts, next_attempt_at=to_iso(now + wait), error=error
        )


def _check(rule: Rule, settings: Settings) -> None:
    """A rule that could never fire is refused at the start, not found out during an incident."""
    hints = parse_selection(Selection(rule.q), settings.timezone, datetime.now(UTC)).hints
    if hints:
        raise BadInputError(f"the alert rule {rule.name!r} has a faulty q: {hints[0]}")
    if isinstance(rule, Budget) and not (rule.usd or settings.monthly_budget_usd):
        raise BadInputError(
            f"the alert rule {rule.name!r} has no limit; give it `usd`, or set monthly_budget_usd"
        )
