import subprocess
import sys

CODE = """
import sys
import steptrace_app.cli.main
assert not {"steptrace.recording.runtime", "pydantic", "rich"} & set(sys.modules)
import pyarrow, steptrace_app.server, steptrace_app.startup
steptrace_app.startup.keep_pandas_out()
column = pyarrow.array([1])
assert not {"streamlit", "plotly", "pandas", "grpc"} & set(sys.modules)
assert list(column.to_pandas()) == [1]
"""


def test_help_and_a_starting_server_import_nothing_that_can_wait():
    subprocess.run([sys.executable, "-c", CODE], check=True)
