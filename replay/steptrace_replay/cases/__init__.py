"""Regression cases: YAML files that give an agent an input and mocks, and say what to expect."""
