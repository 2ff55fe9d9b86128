"""Mends invalid UTF-8 in a protobuf message, which would otherwise fail the whole request.

A sender that cuts a string in the middle of a character, or holds half an emoji, writes such bytes.
"""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def with_valid_text(data: bytes, descriptor: Any) -> bytes:
    """Write the message again, with U+FFFD for bad text. Raises ``ValueError`` on other damage."""
    mended = bytearray()
    position = 0
    while position < len(data):
        start = position
        tag, position = _read_varint(data, position)
        wire_type = tag & 7
        if wire_type == _LENGTH_DELIMITED:
            mended += data[start:position]
            size, position = _read_varint(data, position)
            if position + size > len(data):
                raise ValueError("a field runs past the end of the message")
            field = descriptor.fields_by_number.get(tag >> 3)
            content = _mended_field(data[position : position + size], field)
            mended += _varint(len(content)) + content
            position += size
            continue
        if wire_type == _VARINT:
            _, position = _read_varint(data, position)
        elif wire_type in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
        else:
            raise ValueError(f"unknown wire type {wire_type}")
        mended += data[start:position]
    return bytes(mended)


def _mended_field(content: bytes, field: Any) -> bytes:
    if field is not None and field.type == FieldDescriptor.TYPE_STRING:
        return content.decode(errors="replace").encode()
    if field is not None and field.type == FieldDescriptor.TYPE_MESSAGE:
        return with_valid_text(content, field.message_type)
    return content


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    raise ValueError("a number has no end")


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
