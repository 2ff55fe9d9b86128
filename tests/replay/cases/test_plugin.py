import subprocess
import sys

from tests.commands import environment

CASE = "input: x\nmock_tools: {look: 1}\nexpected: {must_call: %s, must_not_call: lok}\n"
AGENT = "import steptrace\nlook = steptrace.tool(name='look')(print)\ndef run(x): look()\n"
UNRELATED = """
import sys

def test_only_the_plugin_is_loaded():
    ours = {name for name in sys.modules if name.startswith("steptrace")}
    assert ours == {"steptrace_pytest", "steptrace_pytest.plugin"}
"""


def pytest_in(folder, *arguments):
    # Loaded by its entry point's name, without the other plugins that happen to be installed.
    env = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, PYTEST_ADDOPTS="")
    command = [sys.executable, "-m", "pytest", "-p", "steptrace", "-v", *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def test_cases_are_tests_once_an_agent_is_named(tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "two.yaml").write_text(f"{CASE % 'look'}---\ncase_id: b\n{CASE % 'pay'}")
    (tmp_path / "cases" / "typo.yaml").write_text("input: x\nexpect: {}")
    (tmp_path / "compose.yaml").write_text("services: {}")
    (tmp_path / "shop.py").write_text(AGENT)
    (tmp_path / "test_unrelated.py").write_text(UNRELATED)
    assert "= 1 passed in" in pytest_in(tmp_path)

    (tmp_path / "test_unrelated.py").unlink()
    (tmp_path / "pytest.ini").write_text("[pytest]\nsteptrace_agent = shop:run")
    printed = pytest_in(tmp_path, "--continue-on-collection-errors")
    assert "cases/two.yaml::two PASSED" in printed
    assert "two.yaml:8: must_call\n  expected: calls pay" in printed
    assert "typo.yaml:2: unknown key 'expect'" in printed
    assert "did you mean look?" in printed
    assert "1 failed, 1 passed, 2 warnings, 1 error" in printed
