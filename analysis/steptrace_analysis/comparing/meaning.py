"""Whether two calls' arguments differ in meaning. Compare and Explain both ask here."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from steptrace.hashing import canonical_json
from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.jsontext import parse_if_json

_FRESH = re.compile(
    r"idempoten|dedup|nonce|^(timestamp|ts|now|(requested|sent)_at|client_(request_)?token)$"
    r"|^(x_)?(req|trace|span|correlation|call|tool_call|run|(client_)?request)_?(id|uuid|no)$"
    r"|^请求(id|号|编号)$"
)
_PROSE = re.compile(
    r"(^|_)(summary|reason|reasoning|message|msg|notes?|comments?|remarks?|memo|thought|text|body"
    r"|description|explanation|justification|subject|title|content|query|question|details)$"
    r"|(原因|理由|备注|说明|摘要|内容|描述|留言)$"
)
_EXACT = re.compile(r"address|street|name|sql|code|command|cmd|path|url|expression|地址|名")
_ID_NAME = re.compile(r"(^|_|[a-z](?=[A-Z]))(?i:ids?|number|no|sku|ref|reference|email)$|号$")
_ID = re.compile(r"(?=.*\d)(?=.*[a-z])(?!\d{4}-\d\d-\d\d)[\w#@.-]{4,80}", re.ASCII)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,12})?", re.ASCII)
_HAN = re.compile("[\u4e00-\u9fff]")
_SENTENCE_WORDS, _SENTENCE_HAN = 7, 15


def differences(before: Any, after: Any, *, wording: bool = False) -> list[Change]:
    """Leaves out request ids, the order of lists, letter case and, unless asked for, free wording.

    A number equals its text, and null equals absent. A list's index is that in ``after``.
    """
    return list(_changes(parse_if_json(before), parse_if_json(after), "", "", wording))


def fingerprint(arguments: Any) -> Any:
    """A value to hash, which is equal for arguments that have no ``differences``."""
    return _fingerprint(parse_if_json(arguments), "", wording=False)


def plain(value: Any) -> Any:
    """A single value in the form in which it is compared."""
    if not isinstance(value, str):
        return value
    text = " ".join(unicodedata.normalize("NFKC", value).split()).casefold()
    if _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return text


def is_id(name: str, value: Any) -> bool:
    """Whether a single value names a record or a person, by its field's name or by its form."""
    if _ID_NAME.search(name):
        return not isinstance(value, bool) and value != ""
    return isinstance(value, str) and bool(_ID.fullmatch(value.lower()))


def is_incidental(name: str, value: Any) -> bool:
    """Whether an argument is a request id or free wording."""
    return bool(_FRESH.search(_snake(name))) or _is_wording(name, value)


def _is_wording(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    is_long = value.count(" ") + 1 >= _SENTENCE_WORDS or len(_HAN.findall(value)) >= _SENTENCE_HAN
    if _PROSE.search(_snake(name)):  # A code such as `duplicate_charge` is a choice.
        return is_long or " " in value.strip() or not value.isascii()
    return is_long and not _EXACT.search(_snake(name))


@lru_cache(maxsize=4096)
def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name).lower()


def _changes(before: Any, after: Any, path: str, name: str, wording: bool) -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if not _FRESH.search(_snake(key)):
                inner = f"{path}.{key}" if path else key
                yield from _changes(before.get(key), after.get(key), inner, key, wording)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_changes(before, after, path, name, wording)
    elif plain(before) == plain(after) and isinstance(before, bool) == isinstance(after, bool):
        return
    elif wording or not (_is_wording(name, before) or _is_wording(name, after)):
        change = Change(path=path)
        if before is not None:
            change["before"] = before
        if after is not None:
            change["after"] = after
        yield change


def _list_changes(
    before: list[Any], after: list[Any], path: str, name: str, wording: bool
) -> Iterator[Change]:
    """Equal items cancel out wherever they stand. The rest are paired in order."""
    waiting: dict[Any, list[int]] = {}
    for index, item in enumerate(before):
        waiting.setdefault(_fingerprint(item, name, wording), []).append(index)
    added = []
    for index, item in enumerate(after):
        if equal := waiting.get(_fingerprint(item, name, wording)):
            equal.pop()
        else:
            added.append(index)
    removed = sorted(index for indexes in waiting.values() for index in indexes)
    for old, new in zip(removed, added, strict=False):
        yield from _changes(before[old], after[new], f"{path}[{new}]", name, wording)
    for old in removed[len(added) :]:
        yield Change(path=f"{path}[{old}]", before=before[old])
    for new in added[len(removed) :]:
        yield Change(path=f"{path}[{new}]", after=after[new])


def _fingerprint(value: Any, name: str, wording: bool) -> Any:
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if v is not None and not _FRESH.search(_snake(k))}
        return frozenset((key, _fingerprint(item, key, wording)) for key, item in kept.items())
    if isinstance(value, list):
        return tuple(sorted((_fingerprint(item, name, wording) for item in value), key=hash))
    return "" if not wording and _is_wording(name, value) else canonical_json(plain(value))
