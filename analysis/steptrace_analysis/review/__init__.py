"""One set of tasks against another: what moved, whether it is real, and why."""
