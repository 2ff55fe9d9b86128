"""The table in ``step.py`` as look-ups, and the selections from it that several modules use."""

from typing import Any, get_args, get_origin

from typing_extensions import get_type_hints

from steptrace.event.step import Field, Group, Privacy, Step

_HINTS = {name: get_args(hint) for name, hint in get_type_hints(Step, include_extras=True).items()}
_HINTS = {name: hint if hint[1:] else get_args(hint[0]) for name, hint in _HINTS.items()}

FIELDS: dict[str, Field] = {name: field for name, (_, field) in _HINTS.items()}
TYPES: dict[str, Any] = {
    name: kind if kind in (Any, str, int, float, bool, list, dict) else str
    for name, (hint, _) in _HINTS.items()
    for kind in [get_origin(hint) or hint]
}
"""``str``, ``int``, ``float``, ``bool``, ``list``, ``dict``, or ``Any`` for any JSON value."""


def in_group(*groups: Group) -> tuple[str, ...]:
    return tuple(name for name, field in FIELDS.items() if field.group in groups)


def with_privacy(*kinds: Privacy) -> tuple[str, ...]:
    return tuple(name for name, field in FIELDS.items() if field.privacy in kinds)


def of_type(*types: Any) -> frozenset[str]:
    return frozenset(name for name, kind in TYPES.items() if kind in types)


TOKEN_FIELDS = tuple(name for name in in_group("usage") if TYPES[name] is int)
ERROR_FIELDS = in_group("failure")
NULLABLE = frozenset(name for name, field in FIELDS.items() if field.nullable)
STRUCTURED = of_type(Any, list, dict)
"""The fields that a table's cell has to hold as JSON."""
SEARCHED: dict[str, list[str]] = {
    search: [name for name, field in FIELDS.items() if field.search == search]
    for search in dict.fromkeys(field.search for field in FIELDS.values() if field.search)
}
"""For each name in the search language, the fields that it looks in."""
