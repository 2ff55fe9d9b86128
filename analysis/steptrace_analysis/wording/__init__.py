"""Figures, steps and reports as text, the same wherever they are shown."""
