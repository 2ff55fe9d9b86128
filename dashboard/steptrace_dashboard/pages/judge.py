"""A random sample of tasks, to be judged one after another."""

from dataclasses import asdict

import streamlit as st

from steptrace_analysis.contract.service import Service
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.review.tally import wilson
from steptrace_analysis.wording.formats import count, percent
from steptrace_dashboard.shell.host import Host
from steptrace_dashboard.shell.links import link, task_link
from steptrace_dashboard.shell.view import mount, show
from steptrace_dashboard.task import header
from steptrace_dashboard.task.outline import outline
from steptrace_dashboard.task.preload import add_details
from steptrace_dashboard.widgets.filters import Filters
from steptrace_dashboard.widgets.nodes import Child, Node, el, muted, notice
from steptrace_dashboard.widgets.scoring import record_verdict
from steptrace_dashboard.widgets.task_table import outcome_badges

_SHOWN_CHARS = 4000
_SMALL_TASK_STEPS = 300
_SOURCE = "sample"
"""Marks the verdicts given here: those on picked tasks would bias the rate."""
_SKIPPED = "judge-skipped"


def render(host: Host) -> None:
    service, filters = host.service, Filters.from_address()
    skipped: set[str] = st.session_state.setdefault(_SKIPPED, set())
    sample = service.sample(filters.selection, limit=len(skipped) + 1)
    task_id = next((task["task_id"] for task in sample if task["task_id"] not in skipped), None)
    show("progress", _progress(service, filters))
    if task_id is None:
        left = f" Reload the page to see the {len(sample)} that you skipped." if sample else ""
        show("done", notice(f"No task here is waiting for a verdict.{left}"))
        return
    task = service.get_outline(task_id)
    own = service.get_task(task_id, limit=_SMALL_TASK_STEPS)
    task = own if own["next_offset"] is None else task
    show(
        "task-header",
        el(
            "div.row.identity",
            el("h1.mono", el("a", task_id, href=task_link(task_id))),
            outcome_badges(task),
        ),
        header.facts(task, host.settings.timezone),
        _exchange(own),
        el("p", task["diagnosis"]["sentence"]),
    )
    _verdict_form(service, task_id, skipped)
    tree = outline(task)
    if task is own:
        add_details(tree["rows"], task, host.settings.timezone)
    mount("explorer", "explorer", tree | {"asked": task_id})


def _progress(service: Service, filters: Filters) -> Node:
    judged = filters.narrowed(f"score_source:{_SOURCE}")
    stats = service.stats(judged.selection)
    text = count(stats["tasks"], "task") + " judged"
    if interval := wilson(stats["succeeded"], stats["rated"]):
        low, high = map(percent, interval)
        text += f", {percent(stats['success_rate'])} as successes (95% interval {low} to {high})"
    return el(
        "div.row",
        el("h2", "Judge a random sample"),
        el("a", text, href=judged.link("/tasks")),
        el("span.spacer"),
        el("a", "Back to the review", href=link("/review", **asdict(filters.selection))),
    )


def _exchange(task: Task) -> Child:
    def part(title: str, value: object) -> Node:
        text = "not recorded" if value is None else as_text(value)
        cut = text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"
        return el("div.stack", muted(title), el("pre.text", cut))

    return el("div.pair", part("Asked", task["input"]), part("Answered", task["output"]))


def _verdict_form(service: Service, task_id: str, skipped: set[str]) -> None:
    """Callbacks hold the id that was shown, even if someone else has moved the queue on."""
    note_key = f"judge-note-{task_id}"

    def save(success: bool) -> None:
        note = st.session_state.get(note_key, "")
        record_verdict(service, task_id, success=success, note=note, source=_SOURCE)

    with (
        st.form(f"judge-{task_id}", border=False, enter_to_submit=False),
        st.container(horizontal=True, vertical_alignment="center"),
    ):
        st.form_submit_button("Success", on_click=save, args=(True,), shortcut="y")
        st.form_submit_button("Failure", on_click=save, args=(False,), shortcut="n")
        st.form_submit_button("Skip", on_click=skipped.add, args=(task_id,), shortcut="s")
        st.text_input("Note", key=note_key, placeholder="Note", label_visibility="collapsed")
