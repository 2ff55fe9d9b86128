"""Figures by system and measure, in a file that is written after each one."""

import json
import platform
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import psutil


class Results:
    def __init__(self, path: Path) -> None:
        self._path = path
        saved = json.loads(path.read_text()) if path.exists() else {}
        self.sections: dict[str, dict[str, dict[str, float]]] = saved.get("sections", {})
        """By system, section and measure."""
        self.failures: dict[str, str] = saved.get("failures", {})
        self.about: dict[str, str] = saved.get("about", {})

    def of(self, system: str) -> dict[str, float]:
        sections = self.sections.get(system, {}).values()
        return {name: value for figures in sections for name, value in figures.items()}

    def begin(self, system: str, section: str) -> dict[str, float]:
        """Forget the section's last run, so that a failure leaves no stale figure."""
        self.failures.pop(f"{section} on {system}", None)
        figures = self.sections.setdefault(system, {})[section] = {}
        return figures

    def save(self) -> None:
        content = {"about": self.about, "sections": self.sections, "failures": self.failures}
        draft = self._path.with_suffix(".new")
        draft.write_text(json.dumps(content, indent=1))
        draft.replace(self._path)


def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    processor = next(names, platform.processor())
    memory_gib = psutil.virtual_memory().total / 2**30
    commit = subprocess.getoutput("git describe --always --dirty 2>/dev/null") or "unknown"
    return {
        "Run": f"{datetime.now(UTC):%Y-%m-%d}, commit {commit}",
        "Machine": f"{psutil.cpu_count()} logical cores of {processor}, {memory_gib:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}",
    }
