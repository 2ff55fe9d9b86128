import sys

import pytest
from hypothesis import given, settings

from steptrace.yamlfile import FileError
from steptrace_replay.cases.files import load_suite, parse_cases
from tests.fuzzing import ATTACKS, mutations
from tests.support import FIXTURES

KEPT = FIXTURES / "formats" / "case-1.yaml"
VALID = "input: x\nexpected: {must_call: a}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            VALID + "mock_tool: {}",
            ":3: unknown key 'mock_tool' in the file; did you mean mock_tools",
        ),
        ("input: x\nexpected:\n  must_cal: [a]", ":3: unknown key 'must_cal' in expected"),
        ("input: x\nexpected:\n  must_call:\n  - {tool: a, arg: {}}", ":4: unknown key 'arg'"),
        ("input: x", ":1: the case expects nothing"),
        ("input: x\nexpected:", ":2: the case expects nothing"),
        ("input: x\nexpected: {must_call: [], no_findings: false}", ":2: the case expects nothing"),
        ("input: x\nexpected: {arguments: {a: {}}, call_sequence: {in_order: []}}", "nothing"),
        ("input: x\nexpected: {response_should_contain: ''}", "must be text"),
        ("input: x\nexpected: {no_findings: [retry_strom]}", "did you mean retry_storm"),
        ("input: x\nexpected: {check: 'print(1)'}", "must be module:function"),
        ("expected: {must_call: a}", "has no input"),
        (VALID + "format: 2\nnew_key: 1", ":3: this steptrace reads cases up to format 1"),
        (VALID + "mock_tools:\n  a: {$sequnce: [1]}", ":4: '$sequnce' is no form of mock; did"),
        (VALID + "mock_tools:\n  a: {$sequence: []}", "at least one entry"),
        (VALID + "mock_tools:\n  a: {$fault: slow}", ":4: 'slow' is no fault"),
        (VALID + "mock_tools:\n  a:\n    $by_args:\n    - args: {}", ":6: each entry of $by_args"),
        (VALID + "expected: {}", ":3: 'expected' is already set on line 2"),
        ("input: x\nexpected:\n\tmust_call: a", "use spaces in place of tabs"),
        ("input：x\nexpected: {}", "a key needs a plain colon"),
        ("input: [1\nexpected: x", ":2: is not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(text, message):
    with pytest.raises(FileError) as caught:
        parse_cases(text, "c.yaml")
    assert str(caught.value).startswith("c.yaml:")
    assert message in str(caught.value)


def test_values_mean_what_they_say():
    text = "input: {a: no, b: 007, c: 12:30, d: 2026-01-02, e: 129.00, <<: {a: 1, f: ~}}\n"
    [case] = parse_cases(text + "expected: {must_call: a}", "退款.yaml")
    assert case.input == {
        "a": "no",
        "b": "007",
        "c": "12:30",
        "d": "2026-01-02",
        "e": 129,
        "f": None,
    }
    assert case.case_id == "退款"


def test_reading_a_case_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "own_check.py").write_text("def run(task): ...")
    monkeypatch.syspath_prepend(tmp_path)
    parse_cases("input: x\nexpected: {check: own_check:run}", "c.yaml")
    assert "own_check" not in sys.modules


def test_a_suite_is_a_folder_and_every_bad_file_is_named(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "a.yml").write_bytes(VALID.replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "b.yaml").write_text(f"{VALID}---\ncase_id: c\n{VALID}")
    (tmp_path / "policy.yaml").write_text("max_steps: 3")
    assert [case.case_id for case in load_suite([tmp_path, tmp_path / "b.yaml"])] == ["b", "c", "a"]
    (tmp_path / "c.yaml").write_text(VALID)
    (tmp_path / "d.yaml").write_bytes("\ninput: 订单".encode("gbk"))
    with pytest.raises(
        FileError, match=r"(?s)c.yaml:1: the case_id 'c' is taken.*d.yaml:2: is not"
    ):
        load_suite([tmp_path])


@pytest.mark.parametrize("name", ATTACKS)
def test_a_hostile_file_is_refused(name):
    text, message = ATTACKS[name]
    with pytest.raises(FileError, match=message):
        parse_cases(text, "c.yaml")


@settings(max_examples=120)
@given(mutations(KEPT.read_text()))
def test_any_text_gives_cases_or_an_error_with_a_line(text):
    try:
        assert all(case.expectations for case in parse_cases(text, "c.yaml"))
    except FileError as error:
        assert str(error).startswith("c.yaml:")
