import inspect
from itertools import combinations

from steptrace.recording.targets import Target


def test_the_quick_binding_agrees_with_inspect_on_valid_and_invalid_calls():
    def lookup(order, limit=5, paid=None): ...

    target = Target(lookup, inspect.signature(lookup), "tool", "lookup", frozenset(), {})
    names = ("paid", "order", "limit", "made_up")
    for args in (tuple(range(count)) for count in range(5)):
        for chosen in (some for size in range(5) for some in combinations(names, size)):
            kwargs = {name: name.upper() for name in chosen}
            slow = target._bind_any(args, kwargs, defaults=True)
            assert list(target.bind(args, kwargs).items()) == list(slow.items())
