"""The contents of ``steptrace.toml``."""
