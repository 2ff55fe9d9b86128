"""What a suspect rests on, in a few words."""

from steptrace_analysis.explain.shapes import Basis, Suspect

_BASES: dict[Basis, str] = {
    "expected": "expected",
    "contrast": "successes",
    "habit": "habit",
    "rule": "record",
    "judge": "judge",
    "label": "label",
}


def standing(suspect: Suspect) -> str:
    """Such as ``likely · habit``."""
    basis = _BASES.get(suspect["basis"])
    return f"{suspect['confidence']} · {basis}" if basis else "guess"
