"""Puts nodes on the page, and serves the scripts and styles that draw them."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from steptrace_dashboard.widgets.nodes import Child, el

Submitted = Callable[[Mapping[str, str]], None]
"""Is given the fields of a form marked ``data-submit``, before the page is drawn again."""

ASSETS = Path(__file__).parents[1] / "assets"

_STYLES = "".join(path.read_text("utf-8") for path in sorted(ASSETS.glob("*.css")))
_SCRIPTS = b"".join(path.read_bytes() for path in sorted(ASSETS.glob("*.js")))
# The address changes with the scripts, so a browser never mixes two releases.
_ASSETS_PATH = f"/dashboard/assets/{hashlib.sha256(_SCRIPTS).hexdigest()[:12]}"

_component = st.components.v2.component(
    "steptrace",
    js=f"""
const module = await import(location.origin + "{_ASSETS_PATH}/main.js");
export default module.default;
""",
    isolate_styles=False,
)


def assets_route() -> Mount:
    return Mount(_ASSETS_PATH, StaticFiles(directory=ASSETS))


def load_styles() -> None:
    st.html(f"<style>{_STYLES}</style>")


def show(key: str, *children: Child, on_submit: Submitted | None = None) -> None:
    """Draw nodes. ``key`` is unique on the page; unchanged content is left as the user has it."""
    mount(key, "nodes", el("div.stack", *children), on_submit)


def mount(key: str, kind: str, content: Any, on_submit: Submitted | None = None) -> None:
    """Draw ``content`` with one of the renderers in ``assets/main.js``."""
    data = {"kind": kind, "content": content}
    if on_submit is None:
        _component(key=key, data=data)
        return

    def submitted() -> None:
        if fields := st.session_state[key].get("submit"):
            on_submit(fields)

    _component(key=key, data=data, on_submit_change=submitted)
