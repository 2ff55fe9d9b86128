"""What the person in front of a page may do."""

import logging

import streamlit as st

from steptrace_dashboard.shell.host import SCOPES_HEADER

NEEDS_ADMIN = "This runs code on the server, so it needs an admin token: open /logout and sign in."


def is_admin() -> bool:
    return "admin" in st.context.headers.get(SCOPES_HEADER, "").split()


def log_replay(task_id: str, agent: str) -> None:
    who = st.context.ip_address or "this machine"
    logging.getLogger("steptrace.audit").info("replay of %r with %s, from %s", task_id, agent, who)
