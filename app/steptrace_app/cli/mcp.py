"""``steptrace mcp``"""

from functools import partial
from importlib.util import find_spec

from steptrace_analysis.errors import SteptraceError
from steptrace_app.cli.options import Db, Url, open_service


def mcp(db: Db = None, url: Url = None) -> None:
    """Offer search, show, diff and stats to a coding assistant, read-only, over MCP on stdio."""
    if find_spec("mcp") is None:
        raise SteptraceError("this command needs the MCP SDK: pip install 'steptrace[mcp]'")
    from steptrace_app.mcp_server import create_server

    create_server(partial(open_service, db, url)).run("stdio")
