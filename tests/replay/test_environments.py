"""An agent that lives in another virtual environment, which holds nothing of steptrace's."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.settings.loading import read_settings
from steptrace_replay import replay_file
from tests.commands import environment, run
from tests.replay.own_environment import AGENT_TOML, make_project, recorded_steps
from tests.support import ROOT

CASE = """
input: Li
mock_tools: {greet: hello}
expected: {must_call: [greet], response_should_contain: [hello from its own library]}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    make_project(folder)
    recording = {"task_id": "own-1", "steps": recorded_steps(folder, "own-1")}
    (folder / "task.json").write_text(json.dumps(recording))
    (folder / "shop/cases").mkdir()
    (folder / "shop/cases/greets.yaml").write_text(CASE)
    (folder / "steptrace.toml").write_text(AGENT_TOML)
    return folder


@pytest.fixture
def in_shop(project, monkeypatch):
    monkeypatch.chdir(project / "shop")
    monkeypatch.setenv("SHOP_REGION", "eu")


def replay_in(python, agent="own_agent:handle"):
    return replay_file("../task.json", agent, python=python)


def test_it_replays_on_its_own_libraries_and_sees_none_of_ours(in_shop, level, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(pytest.__file__).parent.parent))

    result = replay_in("../env/bin/python", "own_agent:looks_around")

    assert (result["verdict"], result["isolation"]["level"]) == ("identical", level), result
    assert "finds: []" in result["printed"] and "pydantic: its own" in result["printed"]
    assert "GREETED" not in result["printed"]


def test_without_its_environment_the_error_names_the_option(in_shop):
    summary = replay_in(None)["summary"]
    assert "No module named 'own_library'" in summary and "--python" in summary


def test_a_registered_agent_is_found_by_name_from_anywhere(project, tmp_path):
    secret = "a-long-server-token"
    variables = {"STEPTRACE_CONFIG": project / "steptrace.toml", "STEPTRACE_ADMIN_TOKEN": secret}
    given = ("replay", "--file", project / "task.json", "--agent", "shop", "--json")

    replayed = run(*given, cwd=tmp_path, env=variables)
    checked = run(*given, "--check", cwd=tmp_path, env=variables)
    evaluated = run("eval", project / "shop/cases", "--agent", "shop", cwd=tmp_path, env=variables)
    unknown = run("eval", project / "shop/cases", "--agent", "shp", cwd=tmp_path, env=variables)

    result = json.loads(replayed.stdout)
    assert result["verdict"] == "identical", result
    assert "copy of the token: None" in result["printed"]
    assert json.loads(checked.stdout)["whole"]
    assert evaluated.returncode == 0, evaluated.stdout
    assert unknown.returncode == 2 and "one of shop" in " ".join(unknown.stdout.split())


def test_the_commands_take_an_interpreter_or_its_folder(in_shop):
    agent = ("--agent", "own_agent:handle", "--python")
    replayed = run("replay", "--file", "../task.json", "--repeat", 2, *agent, "../env")
    evaluated = run("eval", "cases", *agent, "../env/bin/python")
    assert (replayed.returncode, evaluated.returncode) == (0, 0), (replayed, evaluated)


def test_the_pytest_plugin_keeps_its_own_libraries_to_itself(in_shop):
    ini = "[pytest]\nsteptrace_agent = own_agent:looks_around\nsteptrace_python = ../env\n"
    Path("pytest.ini").write_text(ini)
    command = [sys.executable, "-m", "pytest", "-p", "steptrace_pytest.plugin"]
    variables = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    done = subprocess.run(command, cwd="cases", env=variables, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "There is no Python at"),
        ("", "cannot be run (Exec format error)"),
        ("#!/bin/sh\necho no such version >&2", "is no working Python (no such version)"),
        ("#!/bin/sh\necho Python 3 9", "is Python 3.9, and replay needs 3.11"),
    ],
)
def test_a_wrong_interpreter_is_named(in_shop, tmp_path, script, said):
    python = tmp_path / "python"
    if script is not None:
        python.write_text(script)
        python.chmod(0o755)
    result = replay_in(python)
    assert result["verdict"] == "error"
    assert said in result["summary"] and str(python) in result["summary"]


def test_an_environment_whose_libraries_are_too_old_is_told_to_install_the_sdk(in_shop, tmp_path):
    venv.create(tmp_path, symlinks=True)
    next(tmp_path.glob("lib/*/site-packages")).joinpath("typing_extensions.py").touch()
    summary = replay_in(tmp_path)["summary"]
    assert "cannot import the SDK" in summary and "pip install" in summary


def test_a_missing_folder_is_named(in_shop, tmp_path, monkeypatch):
    (tmp_path / "steptrace.toml").write_text(AGENT_TOML)
    monkeypatch.setenv("STEPTRACE_CONFIG", str(tmp_path / "steptrace.toml"))
    assert f"There is no folder {tmp_path / 'shop'}" in replay_in(None, "shop")["summary"]


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('function = "handle"', "agents.a.function is 'handle': write module:function"),
        ('python = ""', "agents.a.python is '': give a path"),
        ('env = {"A=B" = "hunter2"}', "agents.a.env: 'A=B' cannot be set"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, said):
    (tmp_path / "steptrace.toml").write_text(f"[agents.a]\n{setting}")
    with pytest.raises(BadInputError) as refused:
        read_settings(tmp_path / "steptrace.toml")
    assert said in str(refused.value) and "hunter2" not in str(refused.value)


def test_json_text_is_the_same_without_msgspec(project):
    code = r"""
from steptrace_analysis.jsontext import dumps, loads, parse_if_json
text = r'{"a": [1.5, NaN, "\ud83d 好", 123456789012345678901234567890], "b": null}'
print(dumps([loads(text), parse_if_json("[oops"), "\udc00"]))
"""
    variables = os.environ | {"PYTHONPATH": str(ROOT / "analysis")}
    ours, theirs = (
        subprocess.check_output([python, "-c", code], env=variables)
        for python in (sys.executable, project / "env/bin/python")
    )
    assert ours == theirs and b"NaN" in ours
