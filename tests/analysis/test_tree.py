from steptrace.event.facts import step_numbers
from steptrace_analysis.tasks.tree import tree_order
from tests.analysis.made_steps import call, numbered, user


def test_children_follow_their_parent_and_orphans_and_cycles_are_kept():
    parents = ["missing", "missing", "0", "4", "3"]
    steps = numbered([call("t", parent_id=parent) for parent in parents])
    order = [(step["step_id"], parent) for step, parent in tree_order(steps)]
    assert order == [("0", None), ("2", 0), ("1", None), ("3", None), ("4", 3)]


def test_structure_has_no_number():
    assert step_numbers(numbered([user("hi"), call("a"), call("b")])) == {"1": 1, "2": 2}
