import json
import re
import shlex
import subprocess
import sys

import pytest

from scripts import reference
from tests.commands import environment, run
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_pages_are_current():
    for name, text in reference.pages().items():
        stored = (ROOT / "docs" / name).read_text(encoding="utf-8")
        assert stored == text, "run `python -m scripts.reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readmes_agent_is_recorded_shown_and_replayed(server, tmp_path):
    section = PAGES[0].read_text(encoding="utf-8").split("## Record your agent")[1]
    code, commands = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "shop.py").write_text(code)
    call = "import shop; shop.handle({'ticket': 'T-1001', 'order': 'A-1'})"
    env = {"STEPTRACE_URL": server.url}
    subprocess.run([sys.executable, "-c", call], cwd=tmp_path, env=environment(**env), check=True)
    shown, replayed = (
        json.loads(run(*shlex.split(line)[1:], "--json", cwd=tmp_path, env=env).stdout)
        for line in commands.splitlines()
    )
    assert (shown["outcome"], shown["step_count"], shown["tool_calls"]) == ("completed", 1, 1)
    assert replayed["verdict"] == "identical"
