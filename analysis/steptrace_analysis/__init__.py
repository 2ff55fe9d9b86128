"""Pure functions from steps to tasks, prices, findings and statistics. No I/O."""
