"""Damaged and hostile YAML, for the readers of policies and cases."""

import re

from hypothesis import strategies as st


def _bomb(level):
    lines = ["a0: &a0 {k: lol}"]
    lines += [f"a{n}: &a{n} {level.replace('@', f'*a{n - 1}')}" for n in range(1, 40)]
    return "\n".join(lines)


ATTACKS = {
    "alias bomb": (_bomb("[@, @, @, @, @, @, @, @, @]"), "aliases repeat too much"),
    "merge bomb": (_bomb("{<<: [@, @, @, @, @, @, @, @]}"), "aliases repeat too much"),
    "long text repeated": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 5000}]", "aliases repeat"),
    "cycle": ("a: &a [*a]", "names nothing that is complete"),
    "deep lists": ("[" * 100_000, "nest"),
    "deep mappings": ("{a: " * 100_000, "nest"),
    "deep blocks": ("- " * 100_000 + "x", "nest"),
    "deep by aliases": (_bomb("[" * 20 + "@" + "]" * 20), "nest"),
    "code": ("a: !!python/name:os.getpid", "tags such as"),
    "too large": ("#" * (16 * 2**20 + 1), "over the limit"),
    "control character": ("a: 1\nb: \x00", ":2: is not valid YAML"),
}

_PIECES = [
    *("", "[", "]", "{", "}", "[]", "{}", ": ", "- ", "\n", "\t", "'", '"', "#", "? ", "|"),
    *("\n---\n", "&a ", "*a", "<<: ", "!!set ", "!%ff ", "%YAML 9.9", "null", "true", "-1", "0"),
    *("1.5", "1e999", "9" * 5000, ".inf", "[[1]]", "{a: b}", "[{}]", '"\\ud800"', "\ud800"),
    *("\ufeff", "订单", "$fault"),
]


@st.composite
def mutations(draw, text):
    """The text with a few of its words, values or lines replaced, so most of it still parses."""
    for _ in range(draw(st.integers(1, 3))):
        unit = draw(st.sampled_from([r"\w+", r"(?<=: ).+", r"(?m)^.+\n", r"(?s)."]))
        if spans := [match.span() for match in re.finditer(unit, text)]:
            start, end = draw(st.sampled_from(spans))
            own = st.sampled_from(re.findall(r"\w+", text) or [""])
            text = (
                text[:start]
                + draw(st.sampled_from(_PIECES) | own | st.text(max_size=4))
                + text[end:]
            )
    return text
