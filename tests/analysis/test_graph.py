from steptrace_analysis.tasks.graph import transition_graph
from tests.analysis.made_steps import call, decision, model, numbered


def edges(graph):
    names = {node["id"]: node["label"] for node in graph["nodes"]}
    return [
        (names[e["source"]], e["label"], names[e["target"]], e["count"], e["failures"])
        for e in graph["edges"]
    ]


def test_transitions_are_counted_and_missing_states_come_from_neighbours():
    refused = call("pay", error_code="X", state_before={"phase": "checked", "tries": 1})
    steps = [
        call("look", state_before="new"),
        refused,
        refused,
        decision("end", state_after="over"),
    ]
    graph = transition_graph(numbered(steps))
    assert graph["of"] == "states"
    assert edges(graph) == [
        ("new", "look", "checked", 1, 0),
        ("checked", "pay", "checked", 2, 2),
        ("checked", "end", "over", 1, 0),
    ]
    assert [(n["visits"], n["first"], n["last"]) for n in graph["nodes"]] == [
        (1, True, False),
        (3, False, False),
        (1, False, True),
    ]


def test_without_states_the_graph_is_of_tools():
    graph = transition_graph(numbered([model(), call("a"), call("b"), call("a"), call("b")]))
    assert graph["of"] == "tools"
    assert edges(graph) == [("(start)", "", "a", 1, 0), ("a", "", "b", 2, 0), ("b", "", "a", 1, 0)]


def test_a_task_with_neither_has_an_empty_graph():
    assert transition_graph(numbered([model()]))["nodes"] == []
