"""Kill a loaded server many times, and check after each restart that nothing is lost or doubled.

python -m benchmarks.kills --rounds 100
"""

import argparse
import random
import tempfile
from pathlib import Path

from steptrace_app.service.connect import connect
from tests.faults import EVENTS_PER_REQUEST, Load, kill_at_random, kill_in_checkpoint
from tests.servers import serving

CHECKPOINT_EVERY = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng, load, in_checkpoint = random.Random(options.seed), Load(options.seed, 8000), 0
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "kills.duckdb")
        for number in range(1, options.rounds + 1):
            with serving(db) as server:
                if load.acknowledged:
                    load.check(server.service)
                if number % CHECKPOINT_EVERY:
                    kill_at_random(server, load, rng)
                else:
                    in_checkpoint += kill_in_checkpoint(server, load)
            print(f"round {number}: {len(load.acknowledged):,} requests acknowledged", flush=True)
        with connect(str(db)) as service:
            load.check(service)
    events = len(load.acknowledged) * EVENTS_PER_REQUEST
    print(f"{options.rounds} kills, {in_checkpoint} aimed at and inside a checkpoint.")
    print(f"{events:,} events acknowledged; none lost, none doubled.")


if __name__ == "__main__":
    main()
