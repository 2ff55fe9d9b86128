"""Bytes to text, for every file and request body that a person or another tool wrote."""

from json import detect_encoding as encoding_of

__all__ = ["decode", "encoding_of"]


def decode(raw: bytes, errors: str = "strict") -> str:
    """UTF-8, -16 or -32, with or without a byte order mark, as ``json.loads`` reads bytes."""
    return raw.decode(encoding_of(raw), errors)
