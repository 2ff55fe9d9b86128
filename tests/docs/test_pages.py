import difflib
import re

import pytest

from scripts import reference, surface
from tests.docs.manual import PAGES, blocks
from tests.support import ROOT


def test_the_reference_pages_and_the_public_surface_are_as_recorded():
    for path, text in reference.files().items():
        kept = path.read_text(encoding="utf-8")
        changes = "".join(difflib.unified_diff(kept.splitlines(True), text.splitlines(True), n=0))
        if changes:
            pytest.fail(f"{path.name} differs. If that is meant, run `make reference`.\n{changes}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []


def test_every_public_variable_is_explained():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in surface.variables() if name not in manual] == []


def test_the_manual_and_the_examples_use_only_public_names():
    public = (ROOT / "docs/surface.txt").read_text(encoding="utf-8") + "route /v1/openapi.json"
    examples = {path: path.read_text("utf-8") for path in (ROOT / "examples").glob("*.py")}
    code = {page: "".join(text for _, text in blocks(page, "python")) for page in PAGES} | examples
    for path, text in code.items():
        used = re.findall(r"\bsteptrace\.\w+", text)
        for module, names in re.findall(r"from (steptrace\S*) import (.*)", text):
            used += [f"{module}.{name}" for name in names.split(", ")]
        assert [name for name in used if f"python {name}" not in public] == [], path.name
    for page in (page for page in PAGES if page.name != "compatibility.md"):
        used = re.findall(
            r"\bsteptrace_\w+\.[\w.:]+|(?<![\w/])/v1/[\w/.]*\w", page.read_text("utf-8")
        )
        assert [name for name in used if f" {name}" not in public] == [], page.name
