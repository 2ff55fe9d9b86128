"""The embedded engine: one file and one writer."""
