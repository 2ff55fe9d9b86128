"""How much input is taken. Each limit is far above real use, and has its own message."""

from steptrace_analysis import jsontext

MAX_REQUEST_BYTES = 64 * 2**20
"""One request, after decompression."""

MAX_FIELD_BYTES = 8 * 2**20
"""One field or attribute. A longer one is cut and marked ``truncated``; its step stays."""

MAX_DEPTH = jsontext.MAX_DEPTH
"""Levels of nesting inside one field or attribute."""

MAX_ID_CHARS = 512
"""A task, step or score id."""

MAX_BYTES_IN_FLIGHT = 32 * 2**20
"""All the requests that are being received or stored. Only the largest may grow past it."""
