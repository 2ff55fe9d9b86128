"""A hook refuses a version of its framework that lacks a private attribute on which it leans."""

from types import SimpleNamespace

import pytest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_replay.worker.frameworks import langchain_tools, openai_agents_tools


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        (langchain_tools, "_filter_injected_args. It was tested with langchain-core"),
        (openai_agents_tools, "__post_init__. It was tested with openai-agents"),
    ],
)
def test_an_unknown_version_is_refused(hook, said):
    with pytest.raises(BadInputError, match=said):
        hook.patch(SimpleNamespace(BaseTool=object, FunctionTool=object))
