"""The tasks that a judge samples, and the scores by which it is checked."""

import sqlalchemy as sa

from steptrace_analysis.contract.search import Search
from steptrace_analysis.review.agreement import Agreement, agreements
from steptrace_analysis.tasks.scores import JUDGE_PREFIX, SPOT_CHECK
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries.conditions import selected
from steptrace_store.records.rows import SAMPLE_KEY_BYTES, score_from_row
from steptrace_store.schema.tables import scores, tasks


def sampled_ids(engine: Engine, search: Search, share: float) -> list[str]:
    """A digest of its id decides whether a task is in the share, so every server agrees.

    They come in the digest's order, so a run that stops early has still judged a random sample.
    """
    in_share = tasks.c.sample_key < int(share * 256**SAMPLE_KEY_BYTES)
    statement = sa.select(tasks.c.task_id).where(selected(search), in_share)
    return [row["task_id"] for row in engine.query(statement.order_by(tasks.c.sample_key))]


def agreement(engine: Engine, search: Search) -> list[Agreement]:
    chosen = scores.c.task_id.in_(sa.select(tasks.c.task_id).where(selected(search)))
    of_judge, of_person = scores.c.source.startswith(JUDGE_PREFIX), scores.c.source == SPOT_CHECK
    keys = (scores.c.source, scores.c.name)
    counts = sa.select(*keys, sa.func.count(scores.c.task_id.distinct()).label("tasks"))
    checked = sa.select(scores.c.task_id).where(of_person).correlate(None)
    rows = (
        sa.select(scores.c.task_id, *keys, scores.c.value)
        .where(chosen, of_judge | of_person, scores.c.task_id.in_(checked))
        .order_by(scores.c.created_at, scores.c.score_id)
    )
    with engine.snapshot():
        scored = engine.query(counts.where(chosen, of_judge).group_by(*keys))
        return agreements(
            {(row["source"], row["name"]): row["tasks"] for row in scored},
            map(score_from_row, engine.query(rows)),
        )
