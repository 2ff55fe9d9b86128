import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steptrace.policy.conditions import UndecidedError, parse_condition
from steptrace.policy.rules import load_policy, parse_policy
from steptrace.yamlfile import FileError
from tests.fuzzing import ATTACKS, mutations
from tests.support import FIXTURES

SAMPLE = FIXTURES / "specs" / "policy.yaml"


def test_the_sample_policy_is_read_whole():
    policy = load_policy(SAMPLE)
    assert (policy.version, policy.max_steps, policy.max_cost_usd) == ("refund-v2", 15, 0.5)
    assert len(policy.rules) == 10
    assert (
        policy.tool_policy["compensate_order"].require_human_approval_when[0].holds({"amount": 500})
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "version: a\nmax_step: 3",
            "p.yaml:2: unknown key 'max_step' in the file; did you mean max_steps",
        ),
        ("tool_policy:\n  pay:\n    max_calls: 1", "p.yaml:3: unknown key 'max_calls' in pay"),
        (
            "max_steps: many",
            "p.yaml:1: max_steps must be a whole number of at least 1, but is 'many'",
        ),
        ("max_steps: true", "must be a whole number"),
        ("max_cost_usd: .nan", "must be a number"),
        ("max_steps: 1\nmax_steps: 9", "p.yaml:2: 'max_steps' is already set on line 1"),
        ("version: a", "sets no rule"),
        ("# nothing", "is empty"),
        ("blocked_tools:", "must be a list, but is empty"),
        ("max_steps: 1\n---\nmax_steps: 2", "p.yaml:3: a second document"),
        ("tool_policy: {pay: {require_idempotency_key: yes}}", "must be true or false"),
        ("tool_policy: {'pay*': {max_calls_per_task: 1}}", "exact names"),
        (
            "tool_policy:\n  pay:\n    deny_when:\n    - a = 1",
            "p.yaml:4: the condition 'a = 1' cannot",
        ),
        ("max_steps: !!python/object/apply:os.getpid []", "tags such as"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(FileError) as caught:
        parse_policy(text, "p.yaml")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("amount >= 500", True),
        ("amount > 500", False),
        ("quoted >= 500.1 and quoted == 500.10", True),
        ("100 < amount <= 500", True),
        ("payee.country in ['CN', 'SG'] and not urgent", True),
        ("items[0].sku != '书'", False),
        ("args['from'] == 'wallet'", True),
        ("'all' in args['from']", True),
        ("note == null or note == 'x'", True),
        ("missing > 1 or amount > 1", True),
        ("missing > 1 and amount < 1", False),
        ("missing > 1 or amount < 1", None),
        ("note >= 500", None),
        ("not_a_number >= 500", None),
        ("args['from'] > 5", None),
        ("urgent == 0", None),
        ("amount", None),
        ("email != 'a@example.com'", None),
        ("amount.__class__ == 1", None),
    ],
)
def test_conditions(text, holds):
    arguments = {"amount": 500, "quoted": "500.1", "urgent": False, "note": None, "from": "wallet"}
    arguments |= {"payee": {"country": "CN"}, "items": [{"sku": "书"}], "not_a_number": "NaN"}
    arguments["email"] = "[REDACTED:email]"
    condition = parse_condition(text)
    if holds is None:
        with pytest.raises(UndecidedError):
            condition.holds(arguments)
    else:
        assert condition.holds(arguments) is holds


@pytest.mark.parametrize(
    "text",
    [
        *("len(a) > 1", "a ** 9 > 1", "[x for x in a]", "(lambda: 1)", "f'{a}' == 'x'", "500"),
        *("a is null", "not " * 200 + "a", "(" * 400 + "a" + ")" * 400, "a" + ".b" * 400, "a\0"),
    ],
)
def test_a_condition_holds_no_code(text):
    with pytest.raises(ValueError, match=r"\w"):
        parse_condition(text)


@pytest.mark.parametrize("name", ATTACKS)
def test_a_hostile_file_is_refused(name):
    text, message = ATTACKS[name]
    with pytest.raises(FileError, match=message):
        parse_policy(text)


@settings(max_examples=200)
@given(mutations(SAMPLE.read_text()))
def test_any_text_gives_a_policy_or_an_error_with_a_line(text):
    try:
        assert parse_policy(text, "p.yaml").rules
    except FileError as error:
        assert str(error).startswith("p.yaml:")


WORDS = "a b.c a[0] args['a'] 1 -2.5 1e999 'x' '7' true null [1,'x'] == != < >= in and or not ( )"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["x", "7", "1e9999"]),
    lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"c": inner}),
    max_leaves=3,
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=3, max_size=3), VALUES, VALUES, st.data())
def test_any_condition_is_refused_undecided_or_a_truth(words, a, b, data):
    if data.draw(st.booleans()):
        words[1] = data.draw(st.sampled_from(["==", "<", "in", "not in"]))
    try:
        condition = parse_condition(" ".join(words))
    except ValueError:
        return
    try:
        assert condition.holds({"a": a, "b": b}) in (True, False)
    except UndecidedError as lack:
        assert str(lack)


def test_without_pyyaml_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(FileError, match=r"pip install 'steptrace-sdk\[policy\]'"):
        load_policy(SAMPLE)


@pytest.mark.parametrize(
    ("text", "value"),
    [('a == "KP"', ["KP"]), ('a in ["KP"]', {"code": "KP"}), ("a >= 500", "0" * 4000 + "900")],
    ids=["list", "mapping", "overlong number"],
)
def test_a_value_in_another_shape_does_not_slip_past_a_condition(text, value):
    with pytest.raises(UndecidedError):
        parse_condition(text).holds({"a": value})
