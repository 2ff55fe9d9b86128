"""Pytest loads this in every run. It does nothing more until an agent is named."""

import pytest

_AGENT = "module:function that steptrace cases are run against. Without it, none is collected."
_PYTHON = "The interpreter of the agent's own environment."


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("steptrace")
    group.addoption("--steptrace-agent", metavar="MODULE:FUNCTION", help=_AGENT)
    group.addoption("--steptrace-python", metavar="PATH", help=_PYTHON)
    group.addoption("--steptrace-repeat", type=int, default=1, help="Trials of each case.")
    group.addoption("--steptrace-live", action="store_true", help="Ignore the cases' model turns.")
    parser.addini("steptrace_agent", _AGENT)
    parser.addini("steptrace_python", _PYTHON)
    parser.addini("steptrace_cases", "Folders of cases. Default: all named cases.", type="paths")
    parser.addini("steptrace_allow_hosts", "Hosts that the agent may reach.", type="args")
    parser.addini("steptrace_allow_write", "Paths that the agent may change.", type="paths")
    parser.addini("steptrace_timeout", "Seconds that a trial may take.", default="60")


def pytest_configure(config: pytest.Config) -> None:
    if agent := config.getoption("steptrace_agent") or config.getini("steptrace_agent"):
        from steptrace_pytest.collecting import Cases

        config.pluginmanager.register(Cases(config, agent))
