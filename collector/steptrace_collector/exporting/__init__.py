"""Source records and flat steps to files."""
