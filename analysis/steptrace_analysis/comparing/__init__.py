"""Aligns two runs, and says what differs."""
