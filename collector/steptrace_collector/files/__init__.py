"""Files in and out: importers for each format, and the export archive."""
