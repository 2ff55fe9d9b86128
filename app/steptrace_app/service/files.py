"""Make a file appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from steptrace_analysis.contract.errors import BadInputError


@contextmanager
def new_private_file(path: Path) -> Iterator[Path]:
    """Yields a path to write. It becomes ``path``, readable by its owner only, if all goes well."""
    if path.exists():
        raise BadInputError(f"{path} exists already; name a new file")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".steptrace-") as folder:
            draft = Path(folder, "draft")
            yield draft
            draft.chmod(0o600)
            draft.rename(path)
    except OSError as error:
        raise BadInputError(f"could not write {path}: {error.strerror}") from error
