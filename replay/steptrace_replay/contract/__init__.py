"""What the host and the worker say to each other: plans, reports and results."""
