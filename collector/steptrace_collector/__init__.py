"""Bytes in, tasks out: step events, OTLP, files, and the ingest pipeline."""
