"""Send ``TASKS`` simulated tasks to ``URL``, printing a line for each percent done."""

import logging
import sys

from steptrace_app.demo.traffic import generate


def _report(done: int, total: int) -> None:
    if done * 100 // total > (done - 1) * 100 // total:
        print(done * 100 // total, flush=True)


# A busy server makes the SDK warn and try again. If that fails, ``generate`` says so.
logging.getLogger("steptrace").setLevel(logging.ERROR)
generate(sys.argv[1], tasks=int(sys.argv[2]), progress=_report)
