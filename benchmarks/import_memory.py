"""Import one big JSON array of step events, and print the command's peak memory.

python -m benchmarks.import_memory --gigabytes 2
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS_PER_TASK = 20


def write_events(path: Path, size_bytes: int, event_bytes: int) -> int:
    rng = random.Random(1)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(8000)]
    text = " ".join(rng.choices(words, k=4_000_000))
    count = 0
    with path.open("w") as file:
        while file.tell() < size_bytes:
            start = rng.randrange(len(text) - event_bytes)
            event = {
                "task_id": f"task-{count // STEPS_PER_TASK}",
                "seq": count % STEPS_PER_TASK,
                "tool_name": "search",
                "tool_args": {"page": count},
                "tool_result": text[start : start + event_bytes],
            }
            file.write(("," if count else "[") + json.dumps(event))
            count += 1
        file.write("]")
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--event-bytes", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, db = Path(folder, "events.json"), Path(folder, "import.duckdb")
        count = write_events(source, int(options.gigabytes * 1e9), options.event_bytes)
        started = time.monotonic()
        command = [sys.executable, "-m", "steptrace_app", "import", source, "--db", db]
        subprocess.run(command, check=True)
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
        print(f"{count:,} events in {time.monotonic() - started:.0f} s; peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
