"""``export`` from a file, then ``import`` into each engine."""

import json

import pytest
from typer.testing import CliRunner

from steptrace_analysis.contract.errors import UnavailableError
from steptrace_analysis.contract.service import Selection
from steptrace_app.cli.main import app
from steptrace_app.service.local import LocalService
from steptrace_collector.importers import reader
from tests.contract.conftest import opened
from tests.spans import CHAT, records, span

ALL = Selection("origin:*")


def steptrace(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def export(tmp_path):
    with opened(file := str(tmp_path / "old.duckdb")) as old:
        old.add_steps([{"task_id": f"t{n}", "tool_name": "pay"} for n in range(3)])
        old.add_steps([{"task_id": "copy", "origin": "replay", "replay_of": "t1"}])
        old.add_scores([{"task_id": "t1", "name": "success", "value": False}])
        old.add_records(records(span(1, 1, CHAT)))
        tasks = old.find_tasks(ALL)
    (tmp_path / "out").mkdir()
    path = tmp_path / "out" / "all.jsonl"
    assert steptrace("export", path, "--db", file).exit_code == 0
    return path, tasks


def test_an_interrupted_move_goes_on_and_is_verified(export, db, monkeypatch):
    path, tasks = export
    with monkeypatch.context() as patch:
        patch.setattr(reader, "CHUNK_RECORDS", 2)
        working = [LocalService.add_records]

        def add_records(service, records):
            if not working:
                raise UnavailableError("cut")
            working.pop()(service, records)

        patch.setattr(LocalService, "add_records", add_records)
        assert str(steptrace("import", path, "--db", db).exception) == "cut"

    done = steptrace("import", path.parent, "--db", db)
    assert (done.exit_code, done.stderr.splitlines()[0]) == (0, "Going on after 2 records.")
    assert "Verified against the export: 6 records, 5 tasks, 5 steps" in done.stdout
    assert not path.with_suffix(".jsonl.progress").exists()
    with opened(db) as new:
        assert (new.find_tasks(ALL), new.status()["records"]) == (tasks, 6)


def test_an_export_that_lost_a_line_fails_the_check(export, tmp_path):
    path, _ = export
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    done = steptrace("import", path, "--json", "--db", tmp_path / "new.duckdb")
    (check,) = json.loads(done.stdout)["verified"]
    assert (done.exit_code, check["complete"]) == (1, False)
    assert (check["expected"]["tasks"], check["found"]["tasks"]) == (5, 4)


def test_a_part_that_replaces_a_whole_export_has_no_counts(export, tmp_path):
    path, _ = export
    assert steptrace("export", path, "-q", "t1", "--db", tmp_path / "old.duckdb").exit_code == 0
    assert [file.name for file in path.parent.iterdir()] == ["all.jsonl"]
