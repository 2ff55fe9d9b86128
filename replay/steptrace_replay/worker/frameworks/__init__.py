"""Substitutes for the tools of agent frameworks. They are installed in a replay only."""
