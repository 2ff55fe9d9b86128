"""Files to source records."""
