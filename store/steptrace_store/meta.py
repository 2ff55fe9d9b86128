"""Named facts about the database itself."""

import sqlalchemy as sa

from steptrace_store.arrow import to_arrow
from steptrace_store.engine import Append, Change, Engine, Remove
from steptrace_store.tables import meta

DERIVED_LAYOUT = "derived_layout"
"""A digest of the derived tables' columns."""
DERIVED_BY = "derived_by"
"""A digest of the code, prices and settings that made the derived rows."""
REBUILD_BELOW = "rebuild_below"
"""While a rebuild runs, newest first: the batches below this one are still to do."""


def get(engine: Engine, name: str) -> str | None:
    rows = engine.query(sa.select(meta.c.value).where(meta.c.name == name), patient=True)
    return str(rows[0]["value"]) if rows else None


def put(name: str, value: str | None) -> list[Change]:
    rows = [] if value is None else [{"name": name, "value": value}]
    return [Remove(meta, meta.c.name == name), Append(meta, to_arrow(meta, rows))]
