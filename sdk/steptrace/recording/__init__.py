"""Turns the agent's tasks, decisions and calls into step events."""
