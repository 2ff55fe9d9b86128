"""Stored results of cases."""
