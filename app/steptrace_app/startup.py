"""Ways to start sooner."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Pause the garbage collector, then freeze the long-lived objects that were made meanwhile."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_pandas_out() -> None:
    """pyarrow imports pandas, if it can, to see whether a list is a Series. That takes 45 MiB.

    It looks only once, and still loads pandas for whoever asks it for a data frame.
    """
    import pyarrow

    sys.meta_path.insert(0, refusal := _NoPandas())
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(refusal)


class _NoPandas:
    def find_spec(self, fullname: str, path: object, target: object = None, /) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(fullname)
