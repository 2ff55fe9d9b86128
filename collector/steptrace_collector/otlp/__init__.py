"""OTLP requests to source records."""
