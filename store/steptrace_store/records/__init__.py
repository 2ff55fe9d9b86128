"""Source records and the rows derived from them: writing, reading, removal and export."""
