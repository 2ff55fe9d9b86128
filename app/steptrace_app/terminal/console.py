"""Printing in which users' text stays text: no markup, and no escape sequences."""

import re
import sys
from typing import Any

from rich.console import Console
from rich.text import Text

from steptrace_analysis.jsontext import dumps
from steptrace_analysis.wording.tones import OUTCOME_TONES, Tone

# Control characters other than tab and newline, and those that reorder what is around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_STYLES: dict[Tone, str] = {"good": "green", "bad": "red", "warn": "yellow", "info": "blue"}
OUTCOME_STYLES = {name: _STYLES.get(tone, "bright_black") for name, tone in OUTCOME_TONES.items()}


def console(*, stderr: bool = False) -> Console:
    """A pipe has no width of its own, and ids in it must not be folded."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: object, style: str = "") -> Text:
    """Anything that came from a trace goes through this before it is printed."""
    visible = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    return Text(visible, style=style)


def say(text: object, style: str = "", *, stderr: bool = False) -> None:
    """Print without folding, so that links and ids can be copied."""
    console(stderr=stderr).print(plain(text, style), soft_wrap=True)
    (sys.stderr if stderr else sys.stdout).flush()


def print_markdown(text: str) -> None:
    """Drawn, since a report's links are many times as long as its text."""
    from rich.markdown import Markdown

    console().print(Markdown(plain(text).plain))


def print_json(value: Any) -> None:
    """The same value as the matching route's, in UTF-8 whatever the locale."""
    text = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", dumps(value).decode())
    sys.stdout.buffer.write(text.encode() + b"\n")
    sys.stdout.flush()
