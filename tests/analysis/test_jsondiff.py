from steptrace_analysis.comparing.jsondiff import diff_values


def test_each_differing_leaf_is_named_by_its_path():
    before = {"items": [{"sku": "a"}, 2], "note": None}
    after = {"items": [{"sku": "b"}], "key": "k"}
    assert diff_values(before, after) == [
        {"path": "items[0].sku", "before": "a", "after": "b"},
        {"path": "items[1]", "before": 2},
        {"path": "note", "before": None},
        {"path": "key", "after": "k"},
    ]


def test_equal_numbers_agree_but_true_is_not_one():
    assert diff_values({"amount": 129}, {"amount": 129.0}) == []
    assert diff_values(1, True) == [{"path": "", "before": 1, "after": True}]
