"""Case files as pytest's files, and each case as a test."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from steptrace.yamlfile import FileError
from steptrace_analysis.settings.loading import load_settings
from steptrace_replay.cases.files import Case, is_case_file, load_suite
from steptrace_replay.cases.report import explain
from steptrace_replay.cases.runner import Options, Runner


class Cases:
    def __init__(self, config: pytest.Config, agent: str) -> None:
        self._config, self._agent = config, agent
        self._cleanup = ExitStack()
        config.add_cleanup(self._cleanup.close)
        config.addinivalue_line("markers", "steptrace: a steptrace case")
        if config.getoption("steptrace_repeat") < 1:
            raise pytest.UsageError("--steptrace-repeat must be at least 1")

    @cached_property
    def runner(self) -> Runner:
        """Made at the first test, when pytest has completed the import path."""
        config = self._config
        options = Options(
            agent=self._agent,
            trials=config.getoption("steptrace_repeat"),
            live=config.getoption("steptrace_live"),
            allow_hosts=config.getini("steptrace_allow_hosts"),
            allow_write=list(map(str, config.getini("steptrace_allow_write"))),
            timeout_s=float(config.getini("steptrace_timeout")),
            import_path=[*sys.path, str(config.rootpath)],
            python=self._python(),
            settings=load_settings(),
        )
        return self._cleanup.enter_context(Runner(options))

    def _python(self) -> str | None:
        """A path in the ini file starts at that file's folder, and a bare name may be a command."""
        config = self._config
        given: str | None = config.getoption("steptrace_python")
        if given or not (named := config.getini("steptrace_python")):
            return given
        beside = (config.inipath.parent if config.inipath else config.rootpath) / named
        return str(beside if beside.exists() else named)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "CaseFile | None":
        if not is_case_file(file_path):
            return None
        if folders := self._config.getini("steptrace_cases"):
            wanted = any(map(file_path.is_relative_to, folders))
        else:
            root = self._config.rootpath
            below = [p for p in file_path.parents if p not in root.parents]
            wanted = any(folder.name == "cases" for folder in below)
        if wanted or parent.session.isinitpath(file_path):
            return CaseFile.from_parent(parent, path=file_path, plugin=self)
        return None


class CaseFile(pytest.File):
    def __init__(self, *, plugin: Cases, **node: Any) -> None:
        super().__init__(**node)
        self._plugin = plugin

    def collect(self) -> Iterator["CaseItem"]:
        try:
            cases = load_suite([self.path])
        except FileError as error:
            raise self.CollectError(str(error)) from None
        for case in cases:
            yield CaseItem.from_parent(self, name=case.case_id, case=case, plugin=self._plugin)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, plugin: Cases, **node: Any) -> None:
        super().__init__(**node)
        self._case, self._plugin = case, plugin
        self.add_marker("steptrace")

    def runtest(self) -> None:
        try:
            [result] = self._plugin.runner.run([self._case])
        except FileError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        for warning in result["warnings"]:
            self.warn(pytest.PytestWarning(warning))
        if result["status"] != "passed":
            pytest.fail(explain(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._case.line - 1, f"case {self.name}"
