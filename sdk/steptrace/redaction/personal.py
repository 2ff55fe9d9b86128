"""E-mail addresses, and phone, card and national id numbers. Each is off unless asked for."""

import re
from collections.abc import Callable, Iterator

from steptrace.redaction.rules import WORD_START, Hit, Rule

_HALF_WIDTH = str.maketrans("０１２３４５６７８９＋－＠Ｘｘ　", "0123456789+-@Xx ")
_DOMAIN = re.compile(r"(?:@|%40)(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+")
_MAILBOX_BACKWARDS = re.compile(r"(?:[\w.+-](?!\\)(?![0-9a-f]{0,3}u\\))++", re.ASCII)
_FILE_TYPES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")

# Not the digits of a longer number, a fraction or a UUID.
_START = rf"(?=[0-9+(]){WORD_START}(?<![0-9][.-])"
_END = r"(?![A-Za-z0-9]|[.-][0-9])"
_PHONE = (
    r"(?:(?:\+|00)?86[ -]?)?1[3-9][0-9](?P<gap>[ -]?)[0-9]{4}(?P=gap)[0-9]{4}"  # China, mobile
    r"|0(?:10|2[0-9]|[3-9][0-9]{2})-[2-9][0-9]{6,7}"  # China, landline
    r"|\+[1-9](?:[ ()-]{0,2}[0-9]){8,14}"
    r"|(?:1-)?(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}[.-])[0-9]{3}[.-][0-9]{4}"  # North America
)
_CARD = (
    r"[2-6][0-9]{12,18}"
    r"|[2-6][0-9]{3}(?P<gap>[ -])(?:[0-9]{6}(?P=gap)[0-9]{4,5}"
    r"|[0-9]{4}(?P=gap)[0-9]{4}(?P=gap)[0-9]{4}(?P<tail>(?P=gap)[0-9]{3})?)"
)
_ISSUED = re.compile(
    r"4.{12}(?:.{3})?|(?:5[1-5]|2[2-7]|35|6[045]).{14}|3[47].{13}|3[068].{12}|62.{14,17}"
)
_NATIONAL_ID = (
    r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])[0-9]{4} ?"
    r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01]) ?[0-9]{3}[0-9Xx]"
    r"|(?!000|666|9)[0-9]{3}-(?!00)[0-9]{2}-(?!0000)[0-9]{4}"  # US social security
)


def _emails(text: str) -> Iterator[Hit]:
    text = _half_width(text)
    for domain in _DOMAIN.finditer(text):
        before = text[max(domain.start() - 70, 0) : domain.start()]
        mailbox = _MAILBOX_BACKWARDS.match(before[::-1])
        if mailbox and not domain[0].endswith(_FILE_TYPES):
            yield domain.start() - mailbox.end(), domain.end(), "email"


def _numbers(kind: str, pattern: str, end_if_valid: Callable[[re.Match[str]], int]) -> Rule:
    compiled = re.compile(f"{_START}(?:{pattern}){_END}")

    def find(text: str) -> Iterator[Hit]:
        for found in compiled.finditer(_half_width(text)):
            if end := end_if_valid(found):
                yield found.start(), end, kind

    return Rule(find)


def _half_width(text: str) -> str:
    return text if text.isascii() else text.translate(_HALF_WIDTH)


def _card_end(found: re.Match[str]) -> int:
    """Three more digits may end a UnionPay number, or be the security code after another."""
    digits = re.sub("[ -]", "", found[0])
    if _is_card(digits):
        return found.end()
    return found.end() if found["tail"] and _is_card(digits[:16]) else 0


def _is_card(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return bool(_ISSUED.fullmatch(digits)) and sum(n // 10 + n % 10 for n in doubled) % 10 == 0


def _national_id_end(found: re.Match[str]) -> int:
    """A Chinese resident's number ends in its ISO 7064 MOD 11-2 check character."""
    if "-" in found[0]:
        return found.end()
    values = [10 if digit in "Xx" else int(digit) for digit in found[0].replace(" ", "")]
    total = sum(value << place for place, value in enumerate(reversed(values)))
    return found.end() if total % 11 == 1 else 0


RULES = {
    "email": Rule(_emails),
    "phone": _numbers("phone", _PHONE, re.Match.end),
    "card": _numbers("card", _CARD, _card_end),
    "national_id": _numbers("national_id", _NATIONAL_ID, _national_id_end),
}
