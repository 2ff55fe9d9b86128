"""Keeps a model's request for a tool from the agent unless a mock will answer it."""
