"""Which moves are real."""

from collections.abc import Mapping

from steptrace_analysis.evals.runs import PassRate, pass_rate
from steptrace_analysis.review.cube import Pair
from steptrace_analysis.review.shapes import Course
from steptrace_analysis.review.tally import Tally, critical_z, difference, holm

_LEVEL = 0.01
_LEAST_MOVE = 0.02
_LARGEST_K = 8


def p_values(pairs: Mapping[str, Pair]) -> dict[str, float]:
    """Of the figures that have enough tasks on both sides."""
    return {name: difference(*pair).p_value for name, pair in pairs.items() if pair.is_enough}


def real_moves(pairs: Mapping[str, Pair]) -> set[str]:
    """The success rate is tested alone and the rest as a family, each at 1%: 2% in all."""
    tested = p_values(pairs)
    real = {"success_rate"} if tested.pop("success_rate", 1) <= _LEVEL else set()
    return {name for name in real | holm(tested, _LEVEL) if _is_felt(name, pairs[name])}


def _is_felt(name: str, pair: Pair) -> bool:
    """With enough tasks any drift is significant, so a change also has to be large enough.

    For a rate, that is measured against the smaller of the rate and its complement.
    """
    level = pair.before.ratio
    scale = min(level, 1 - level) if name.endswith("_rate") else abs(level)
    return abs(pair.after.ratio - level) >= _LEAST_MOVE * scale


def course(before: int, after: int, totals: tuple[int, int], comparisons: int) -> Course | None:
    """What became of a kind of failure. It grows only if its share of the tasks clearly does."""
    if not totals[0]:
        return None
    if not before or not after:
        return "new" if after else "gone"
    z = difference(Tally.of_share(before, totals[0]), Tally.of_share(after, totals[1])).z
    if abs(z) <= critical_z(2 * comparisons):
        return "steady"
    return "growing" if z > 0 else "shrinking"


def pass_rates(cases: Mapping[tuple[int, int], int]) -> list[PassRate]:
    """pass^k for each k, over the cases that have k trials."""
    most = max((trials for trials, _ in cases), default=0)
    return [pass_rate(cases, k) for k in range(1, min(most, _LARGEST_K) + 1)] if most > 1 else []
