"""The spot check: people judge a random sample, and the judges are held against them."""

from dataclasses import asdict

import streamlit as st

from steptrace_analysis.contract.search import scored_by
from steptrace_analysis.contract.service import Service
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.review.agreement import Agreement
from steptrace_analysis.review.tally import wilson
from steptrace_analysis.tasks.build import without_scores
from steptrace_analysis.tasks.scores import SPOT_CHECK
from steptrace_analysis.wording.formats import count, percent
from steptrace_dashboard.shell.host import Host
from steptrace_dashboard.shell.links import link, task_link
from steptrace_dashboard.shell.view import mount, show
from steptrace_dashboard.task import header
from steptrace_dashboard.task.outline import outline
from steptrace_dashboard.task.preload import add_details
from steptrace_dashboard.widgets.agreement import agreement_table
from steptrace_dashboard.widgets.filters import Filters
from steptrace_dashboard.widgets.nodes import Child, Node, el, muted, notice
from steptrace_dashboard.widgets.scoring import record_verdict
from steptrace_dashboard.widgets.task_table import outcome_badges

_SHOWN_CHARS = 4000
_SMALL_TASK_STEPS = 300
_SKIPPED = "judge-skipped"


def render(host: Host) -> None:
    service, filters = host.service, Filters.from_address()
    skipped: set[str] = st.session_state.setdefault(_SKIPPED, set())
    judges = service.agreement(filters.selection)
    asked = st.query_params.get("judge")
    chosen = next((judge for judge in judges if judge["judge"] == asked), None)
    score = chosen["score"] if chosen else "success"
    sample = service.sample(_queue(filters, chosen).selection, limit=len(skipped) + 1)
    task_id = next((task["task_id"] for task in sample if task["task_id"] not in skipped), None)
    show("progress", _progress(service, filters), agreement_table(judges, chosen, filters))
    if task_id is None:
        left = f" Reload the page to see the {len(sample)} that you skipped." if sample else ""
        show("done", notice(f"No task here is waiting for a verdict.{left}"))
        return
    own = service.get_task(task_id, limit=_SMALL_TASK_STEPS)
    is_small = own["next_offset"] is None
    # Whoever sees a judge's verdict first tends to agree with it.
    task = without_scores(own if is_small else service.get_outline(task_id), host.settings)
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
    _verdict_form(service, task_id, score, skipped)
    tree = outline(task)
    if is_small:
        add_details(tree["rows"], task, host.settings.timezone)
    mount("explorer", "explorer", tree | {"asked": task_id})


def _queue(filters: Filters, judge: Agreement | None) -> Filters:
    if judge is None:
        return filters
    # Only a verdict takes a task out of the sample, and other scores are none.
    checked = "" if judge["score"] == "success" else f" -score_source:{SPOT_CHECK}"
    return filters.narrowed(scored_by(judge["judge"]) + checked)


def _progress(service: Service, filters: Filters) -> Node:
    judged = filters.narrowed(f"score_source:{SPOT_CHECK} basis:judged -judged_by:*")
    stats = service.stats(judged.selection)
    text = count(stats["tasks"], "task") + " judged"
    if interval := wilson(stats["succeeded"], stats["rated"]):
        low, high = map(percent, interval)
        text += f", {percent(stats['success_rate'])} as successes (95% interval {low} to {high})"
    return el(
        "div.row",
        el("h2", "Spot check"),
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


def _verdict_form(service: Service, task_id: str, score: str, skipped: set[str]) -> None:
    """Callbacks hold the id that was shown, even if someone else has moved the queue on."""
    note_key = f"judge-note-{task_id}"

    def save(success: bool) -> None:
        note = st.session_state.get(note_key, "")
        record_verdict(service, task_id, success=success, note=note, source=SPOT_CHECK, name=score)

    with (
        st.form(f"judge-{task_id}", border=False, enter_to_submit=False),
        st.container(horizontal=True, vertical_alignment="center"),
    ):
        yes, no = ("Success", "Failure") if score == "success" else ("Pass", "Fail")
        st.form_submit_button(yes, on_click=save, args=(True,), shortcut="y")
        st.form_submit_button(no, on_click=save, args=(False,), shortcut="n")
        st.form_submit_button("Skip", on_click=skipped.add, args=(task_id,), shortcut="s")
        st.text_input("Note", key=note_key, placeholder="Note", label_visibility="collapsed")
