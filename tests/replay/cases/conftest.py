from contextlib import ExitStack

import pytest

from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from tests.support import ROOT


@pytest.fixture(scope="package")
def run_case():
    """Runs a case given as text. Runners are shared, since each starts a process."""
    runners = {}

    def run(text, agent="scripted", **options):
        spec = agent if ":" in agent else f"tests.replay.cases.agents:{agent}"
        key = repr((spec, options))
        if key not in runners:
            runner = Runner(
                Options(spec, import_path=[str(ROOT), str(ROOT / "examples")], **options)
            )
            runners[key] = stack.enter_context(runner)
        [result] = runners[key].run(parse_cases(text, "c.yaml"))
        return result

    with ExitStack() as stack:
        yield run
