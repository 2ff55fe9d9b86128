"""From acknowledged records to up-to-date tasks."""
