"""The manual's pages, and the examples in them."""

import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    """The language and text of each fenced block, in order."""
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [(language, text) for language, text in found if language in languages]


def pages_with(*languages):
    return [page for page in PAGES if blocks(page, *languages)]
