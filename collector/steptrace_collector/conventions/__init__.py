"""Spans and log records to steps, with one module for each tracing convention."""
