"""One browser and one server for all the dashboard's tests. Each test gets a tab of its own."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from steptrace_app.demo.traffic import generate
from tests.dashboard.browsing import CHROMIUM_FLAGS
from tests.servers import serving
from tests.support import FIXTURES

PATIENCE_MS = 60_000


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        reason = "browser tests need `chromium` on PATH"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def context(browser):
    """Shared, so that Streamlit's scripts are downloaded and compiled once."""
    context = browser.new_context(
        viewport={"width": 1280, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(PATIENCE_MS)
    return context


@pytest.fixture(scope="package")
def site(browser, tmp_path_factory):
    """A server with some demo traffic, the sample step logs and the demo's agents."""
    agents = [f"--agent={name}=steptrace_app.demo.agent:{name}" for name in ("retrying", "fixed")]
    with serving(tmp_path_factory.mktemp("site") / "site.duckdb", *agents) as server:
        for log in sorted((FIXTURES / "steps").glob("*.jsonl")):
            server.http.post("/v1/steps", content=log.read_bytes()).raise_for_status()
        yield server


@pytest.fixture(scope="package")
def broken(site):
    """The id of the demo's broken task."""
    return generate(site.url, tasks=120)


@pytest.fixture
def page(context):
    """A tab that fails its test on a script error or on a request to another machine."""
    page = context.new_page()
    faults = []

    def note_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("blob", "data") and address.hostname != "127.0.0.1":
            faults.append(f"requested {request.url}")

    page.on("request", note_request)
    page.on("websocket", note_request)
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    faults += page.get_by_test_id("stException").all_inner_texts()
    page.close()
    assert faults == []
