"""MLflow and Phoenix on their default SQLite store, each in a virtual environment of its own."""

import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.harness.load import MeasurementError, Totals
from benchmarks.harness.processes import free_port
from benchmarks.systems.base import Server


class Peer(Server):
    packages: tuple[str, ...]
    tokens_sql: str

    @property
    def home(self) -> Path:
        return self.cache / self.name

    @property
    def db(self) -> Path:
        return self.folder / f"{self.name}.db"

    def version(self) -> str:
        return self.packages[0].partition("==")[2]

    def install(self) -> None:
        done, python = self.home / "installed.txt", self.home / "bin/python"
        if done.exists() and done.read_text() == " ".join(self.packages):
            return
        print(f"Installing {self.packages[0]} in {self.home}", file=sys.stderr)
        uv = shutil.which("uv")
        if not python.exists():
            without = ["--without-pip"] if uv else []
            subprocess.run([sys.executable, "-m", "venv", *without, self.home], check=True)
        installer = [uv, "pip", "install", "-p", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*installer, "--quiet", *self.packages], check=True)
        done.write_text(" ".join(self.packages))

    def stored_spans(self) -> int:
        return int(self._read("SELECT count(*) FROM spans")[0])

    def stored(self) -> Totals:
        return Totals(self.stored_spans(), *(int(n or 0) for n in self._read(self.tokens_sql)))

    def disk_bytes(self) -> int:
        """The size that the file has once its log is folded in."""
        return int(self._read("PRAGMA page_count")[0] * self._read("PRAGMA page_size")[0])

    def prepare_reads(self) -> None:
        """Without statistics, SQLite picks a very slow plan for MLflow's text search."""
        with closing(sqlite3.connect(self.db, timeout=60)) as connection:
            connection.execute("ANALYZE")

    def _read(self, sql: str) -> Any:
        with closing(sqlite3.connect(f"{self.db.as_uri()}?mode=ro", 60, uri=True)) as connection:
            return connection.execute(sql).fetchone()

    def _ask(self, method: str, path: str, **options: Any) -> Any:
        response = self.http.request(method, path, **options)
        if response.status_code != 200 or "errors" in (answer := response.json()):
            raise MeasurementError(f"{path} answered {response.status_code}: {response.text[:200]}")
        return answer


class MLflow(Peer):
    name = "mlflow"
    share = 0.1
    packages = ("mlflow==3.18.2",)
    health_path = "/health"
    starts = 3
    tokens_sql = "SELECT sum(input_tokens), sum(output_tokens) FROM trace_info"

    def command(self) -> tuple[Sequence[object], Mapping[str, str]]:
        address = ["--host", "127.0.0.1", "--port", self.port]
        store = ["--backend-store-uri", f"sqlite:///{self.db}"]
        return [self.home / "bin/mlflow", "server", "--workers", 1, *address, *store], {
            "DO_NOT_TRACK": "1",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }

    def open_task(self, trace_id: str) -> int:
        path = f"/api/3.0/mlflow/traces/get?trace_id=tr-{trace_id}"
        return len(self._ask("GET", path)["trace"]["spans"])

    def latest(self) -> list[str]:
        return self._find()

    def search(self, text: str) -> list[str]:
        return self._find(filter=f"trace.text LIKE '%{text}%'")

    def _find(self, **more: str) -> list[str]:
        place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
        body = {"locations": [place], "max_results": 50, **more}
        found = self._ask("POST", "/api/3.0/mlflow/traces/search", json=body).get("traces", ())
        return [trace["trace_id"].removeprefix("tr-") for trace in found]


class Phoenix(Peer):
    name = "phoenix"
    share = 0.015
    packages = (
        "arize-phoenix==20.26.1",
        "opentelemetry-sdk==1.45.0",
        "opentelemetry-exporter-otlp==1.45.0",
        "opentelemetry-instrumentation==0.66b0",
    )
    health_path = "/healthz"
    tokens_sql = "SELECT sum(llm_token_count_prompt), sum(llm_token_count_completion) FROM spans"

    def install(self) -> None:
        """Its gRPC listener ignores ``PHOENIX_HOST``, and would be open to the network."""
        super().install()
        (source,) = self.home.glob("lib/*/site-packages/phoenix/server/grpc_server.py")
        if "[::]:" in (code := source.read_text()):
            source.unlink()  # It may be a hard link into an installer's cache.
            source.write_text(code.replace("[::]:", "127.0.0.1:"))

    def command(self) -> tuple[Sequence[object], Mapping[str, str]]:
        return [self.home / "bin/phoenix", "serve"], {
            "DO_NOT_TRACK": "1",
            "FASTMCP_CHECK_FOR_UPDATES": "off",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(free_port()),
            "PHOENIX_WORKING_DIR": str(self.folder),
        }

    def open_task(self, trace_id: str) -> int:
        path = f"/v1/projects/default/spans?limit=1000&trace_id={trace_id}"
        return len(self._ask("GET", path)["data"])

    def latest(self) -> list[str]:
        found = self._ask("GET", "/v1/projects/default/traces?limit=50")["data"]
        return [trace["trace_id"] for trace in found]

    def search(self, text: str) -> list[str]:
        query = """query($condition: String) { project: getProjectByName(name: "default") {
            spans(first: 50, filterCondition: $condition, sort: {col: startTime, dir: desc}) {
                edges { node { context { traceId } } } } } }"""
        body = {"query": query, "variables": {"condition": f"'{text}' in output.value"}}
        spans = self._ask("POST", "/graphql", json=body)["data"]["project"]["spans"]["edges"]
        return [span["node"]["context"]["traceId"] for span in spans]
