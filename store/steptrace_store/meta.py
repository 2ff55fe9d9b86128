"""Named facts about the database itself."""

import uuid

import sqlalchemy as sa

from steptrace_store.arrow import to_arrow
from steptrace_store.engine import Change, Engine, Put
from steptrace_store.tables import meta

DERIVED_LAYOUT = "derived_layout"
"""A digest of the derived tables' columns."""
DERIVED_BY = "derived_by"
"""A digest of the code, prices and settings that made the derived rows."""
REBUILD_BELOW = "rebuild_below"
"""While a rebuild runs, newest first: the batches below this one are still to do."""
REFILLING = "refilling"
"""In a shared engine: the last rebuild began with empty derived tables."""
EXPIRING = "expiring"
"""In a shared engine, the tasks whose payloads are being removed, as JSON."""


def get(engine: Engine, name: str) -> str | None:
    rows = engine.query(sa.select(meta.c.value).where(meta.c.name == name), patient=True)
    return str(rows[0]["value"]) or None if rows else None


def put(name: str, value: str | None) -> list[Change]:
    return [Put(meta, to_arrow(meta, [{"name": name, "value": value or ""}]))]


def claim(engine: Engine, job: str, occasion: str) -> bool:
    """True for only one of the processes that ask to do this job on this occasion."""
    me = uuid.uuid4().hex
    engine.write([Put(meta, to_arrow(meta, [{"name": job, "value": me}]), f"{job} {occasion}")])
    return get(engine, job) == me
