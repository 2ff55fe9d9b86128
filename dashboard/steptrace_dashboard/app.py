"""The dashboard as an ASGI application."""

import streamlit as st
from streamlit.web.bootstrap import load_config_options

from steptrace_dashboard.host import Host
from steptrace_dashboard.routes import page_routes
from steptrace_dashboard.shell import run_page
from steptrace_dashboard.theme import streamlit_theme
from steptrace_dashboard.view import assets_route

_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.level": "warning",
    # A full collection after every click would pause ingest, which shares the process.
    "runner.postScriptGC": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
}


def create_app(host: Host) -> st.App:
    """Build the application. Streamlit's options are global, so a process has only one."""

    def entry() -> None:
        run_page(host)

    app = st.App(entry, routes=[assets_route(), *page_routes(host)])
    load_config_options(_OPTIONS | streamlit_theme())
    return app
