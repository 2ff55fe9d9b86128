"""The results of cases, for people."""

from textwrap import indent

from steptrace_analysis.wording.formats import count, money, number, percent
from steptrace_app.terminal.console import say
from steptrace_app.terminal.replay_tables import print_isolation
from steptrace_replay.cases.report import CaseResult, Report, explain

_MARKS = {"passed": ("PASS ", "green"), "failed": ("FAIL ", "red"), "error": ("ERROR", "yellow")}


def print_case(case: CaseResult) -> None:
    mark, style = _MARKS[case["status"]]
    trials = len(case["trials"])
    share = f"  {case['passed_trials']} of {trials} trials" if trials > 1 else ""
    say(f"{mark} {case['case_id']}{share}", style)
    for warning in case["warnings"]:
        say(f"  warning: {warning}", "yellow")
    if case["status"] != "passed":
        say(indent(explain(case), "  ") + "\n")


def print_summary(report: Report) -> None:
    errors = f", {report['errors']:,} could not run" if report["errors"] else ""
    say(f"\n{report['passed']:,} passed, {report['failed']:,} failed{errors}", "bold")
    unpriced = report["unpriced_calls"]
    failing = report["tool_failure_rate"]
    figures = {
        "Success rate": percent(report["success_rate"]),
        "Mean steps": number(report["mean_steps"], 1),
        "Tool failure rate": "no calls" if failing is None else percent(failing),
        "Cost": money(report["cost_usd"])
        + (f" ({count(unpriced, 'call')} unpriced)" if unpriced else ""),
    }
    if len(chances := report["pass_k"]) > 1:
        shown = sorted({*range(1, min(len(chances), 5)), len(chances)})
        figures["pass^k"] = "  ".join(f"k={k}: {chances[k - 1]['value']:.3f}" for k in shown)
    for label, value in figures.items() if report["success_rate"] is not None else ():
        say(f"{label:<18} {value}")
    print_isolation([trial["isolation"] for case in report["cases"] for trial in case["trials"]])
    if comparison := report["baseline"]:
        worse = ", ".join(comparison["regressions"])
        say(f"\nWorse than the baseline: {worse or 'none'}", "red" if worse else "green")
        if comparison["improvements"]:
            say(f"Better than the baseline: {', '.join(comparison['improvements'])}", "green")
        if comparison["missing"]:
            say(f"In the baseline, but not run: {', '.join(comparison['missing'])}", "yellow")
