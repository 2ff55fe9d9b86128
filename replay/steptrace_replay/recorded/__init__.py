"""Reads a recorded task, for the host and the worker alike."""
