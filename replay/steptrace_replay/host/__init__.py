"""Starts and isolates a run, and judges its result."""
