import random

import pytest

from steptrace_analysis.review.changes import course, pass_rates, real_moves
from steptrace_analysis.review.cube import Pair
from steptrace_analysis.review.tally import Tally, add, holm, turning_point, wilson


def tally(terms):
    return add(Tally.of_task(y, n) for y, n in terms)


def shares(before, after, tasks):
    return Pair(Tally.of_share(before, tasks), Tally.of_share(after, tasks))


def test_the_interval_is_wilsons_and_stays_within_the_possible():
    assert wilson(18, 40) == pytest.approx([0.3071, 0.6017], abs=1e-4)
    assert wilson(10, 10) == pytest.approx([0.7225, 1.0], abs=1e-4)
    assert wilson(0, 0) is None


def test_one_task_with_many_failed_calls_is_one_piece_of_evidence():
    calm = [(0, 4)] * 190 + [(1, 4)] * 10
    one_storm = [*calm[1:], (60, 60)]
    widespread = [(0, 4)] * 130 + [(1, 4)] * 70

    assert not real_moves({"tool_failure_rate": Pair(tally(calm), tally(one_storm))})
    assert real_moves({"tool_failure_rate": Pair(tally(calm), tally(widespread))})


def test_a_few_tasks_prove_nothing():
    assert not real_moves({"success_rate": shares(9, 0, 9)})
    assert real_moves({"success_rate": shares(10, 0, 10)})


def test_a_constant_figure_changes_only_when_it_does():
    def steps(before, after):
        return {"mean_steps": Pair(tally([(before, 1)] * 30), tally([(after, 1)] * 70))}

    assert not real_moves(steps(0.1, 0.1))
    assert not real_moves(steps(0, 0))
    assert real_moves(steps(3, 4))


def test_a_drift_too_small_to_feel_is_no_move_however_certain():
    assert not real_moves({"success_rate": shares(5_000_000, 4_980_000, 10_000_000)})
    assert real_moves({"success_rate": shares(9_990_000, 9_980_000, 10_000_000)})


def test_the_bar_rises_with_the_number_of_figures():
    assert holm({"a": 0.008}, 0.01) == {"a"}
    assert holm({"a": 0.008, "b": 0.5}, 0.01) == set()
    assert holm({"a": 0.008, "b": 0.001}, 0.01) == {"a", "b"}


def test_lowering_a_tally_is_lowering_each_task():
    rng = random.Random(1)
    terms = [(rng.random(), rng.randint(1, 5)) for _ in range(50)]
    assert tally(terms).lowered(0.3) == pytest.approx(tally((y - 0.3 * n, n) for y, n in terms))


def test_a_step_is_dated_and_a_flat_series_is_not():
    days = [Tally.of_share(good, 100) for good in (90, 88, 91, 90, 70, 72, 69)]
    assert turning_point(days, -1) == 4
    assert turning_point(days[:4], -1) is None


def test_pass_k_uses_the_cases_that_have_enough_trials():
    rates = pass_rates({(3, 2): 1, (2, 2): 1, (1, 0): 2})
    assert [(r["k"], r["cases"]) for r in rates] == [(1, 4), (2, 2), (3, 1)]
    assert [r["value"] for r in rates] == pytest.approx([5 / 12, 2 / 3, 0])
    assert pass_rates({(1, 1): 30}) == []


@pytest.mark.parametrize(
    ("before", "after", "totals", "expected"),
    [
        (0, 3, (100, 100), "new"),
        (3, 0, (100, 100), "gone"),
        (5, 30, (100, 100), "growing"),
        (5, 30, (100, 600), "steady"),
        (30, 5, (100, 100), "shrinking"),
        (0, 3, (0, 100), None),
    ],
)
def test_a_failure_grows_with_its_share_not_with_the_traffic(before, after, totals, expected):
    assert course(before, after, totals, 5) == expected
