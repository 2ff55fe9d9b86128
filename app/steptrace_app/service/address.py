"""The note that a server leaves beside its database, so that commands can go through it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Address:
    url: str
    token: str
    instance: str
    """Also in ``/healthz``. After a crash it tells this server from another on the same port."""


def read_address(db: str) -> Address | None:
    try:
        return Address(**json.loads(_path(db).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


@contextmanager
def published(db: str, address: Address) -> Iterator[None]:
    path = _path(db)
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump(asdict(address), file)
    draft.replace(path)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _path(db: str) -> Path:
    return Path(f"{Path(db).expanduser().resolve()}.server")
