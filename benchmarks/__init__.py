"""Measurements of speed, size and accuracy. `docs/performance.md` lists them."""
