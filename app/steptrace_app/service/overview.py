"""The Overview's figures, from one snapshot, so that its parts add up while tasks arrive."""

from dataclasses import replace

from steptrace_analysis.contract.periods import bucket_for
from steptrace_analysis.contract.search import Search, Term
from steptrace_analysis.contract.service import Group, GroupBy, Overview
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries import figures, listing

_FAILURES = 5


def overview(engine: Engine, search: Search, by: GroupBy) -> Overview:
    def groups(group_by: GroupBy) -> list[Group]:
        return figures.task_stats(engine, search, group_by)["groups"]

    failing = replace(search, terms=[*search.terms, Term("success", (False,))])
    with engine.snapshot():
        stats = figures.task_stats(engine, search, "outcome")
        bucket = bucket_for(stats["first_started_at"], stats["last_started_at"])
        found = bool(stats["tasks"])
        return Overview(
            stats=stats,
            bucket=bucket,
            periods=groups(bucket) if found else [],
            step_counts=groups("step_count") if found else [],
            breakdown=groups(by) if found else [],
            tools=figures.tool_stats(engine, search, bucket) if found else [],
            failures=(
                listing.find_page(engine, failing, "newest", _FAILURES, None)["tasks"]
                if stats["rated"] > stats["succeeded"]
                else []
            ),
        )
