from contextlib import closing
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.engines.opening import open_engine


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Lord_Howe", "Asia/Shanghai"])
def test_days_are_local_whether_old_recent_or_to_come(tmp_path, zone):
    """Each local day of two years, from its first to its last moment."""
    days = [datetime.now(UTC).date() - timedelta(days=n) for n in range(-9, 720)]
    moments = [datetime.combine(d, t, ZoneInfo(zone)) for d in days for t in (time.min, time.max)]
    engine = open_engine(str(tmp_path / "a.duckdb"))
    with closing(LocalService(engine, Settings(timezone=zone))) as service:
        service.add_steps([{"task_id": n, "ts": m.isoformat()} for n, m in enumerate(moments)])
        stats = service.stats(Selection(), group_by="day")
        assert {g["key"]: g["tasks"] for g in stats.pop("groups")} == {str(d): 2 for d in days}
        assert stats == service.stats(Selection())
