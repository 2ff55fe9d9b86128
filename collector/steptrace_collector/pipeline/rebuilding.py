"""Derive history again when the code, the prices or the settings have changed."""

import hashlib
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from steptrace_analysis.settings import Settings
from steptrace_collector.pipeline.deriving import derive
from steptrace_store import meta, sources
from steptrace_store.engine import Engine

_PACKAGES = ("steptrace_analysis", "steptrace_collector", "steptrace_store")
_DERIVING_SETTINGS = {"escalated_is_success", "tools", "prices", "findings"}
_RECORDS_AT_ONCE = 5000


def is_outdated(engine: Engine, settings: Settings) -> bool:
    return meta.get(engine, meta.DERIVED_BY) != _fingerprint(settings)


def was_never_derived(engine: Engine) -> bool:
    return meta.get(engine, meta.DERIVED_BY) is None


def is_running(engine: Engine) -> bool:
    return meta.get(engine, meta.REBUILD_BELOW) is not None


def is_disruptive(engine: Engine) -> bool:
    """Whether alerts and deletions wait. A shared database's may take days, so only if it must."""
    return is_running(engine) and (not engine.is_shared or bool(meta.get(engine, meta.REFILLING)))


def start(engine: Engine, settings: Settings) -> None:
    """The old rows stay readable until each is replaced, and a restart carries on."""
    newest = sources.newest_batch(engine)
    if engine.is_shared and newest:
        is_refilling = was_never_derived(engine) or is_disruptive(engine)
        engine.write(meta.put(meta.REFILLING, "yes" if is_refilling else None))
    engine.write(
        [
            *meta.put(meta.REBUILD_BELOW, str(newest + 1) if newest else None),
            *meta.put(meta.DERIVED_BY, _fingerprint(settings)),
        ]
    )


def advance(engine: Engine, settings: Settings) -> bool:
    """Do the next part, newest first. False when nothing was left."""
    below = meta.get(engine, meta.REBUILD_BELOW)
    if below is None:
        return False
    batches = sources.batches_below(engine, int(below), _RECORDS_AT_ONCE)
    derive(engine, batches, settings)
    # Another process may have gone further meanwhile, or started afresh.
    if meta.get(engine, meta.REBUILD_BELOW) == below and not is_outdated(engine, settings):
        engine.write(meta.put(meta.REBUILD_BELOW, str(batches[-1]) if batches else None))
    return True


def _fingerprint(settings: Settings) -> str:
    chosen = settings.model_dump_json(include=_DERIVING_SETTINGS)
    return hashlib.sha256((code_digest() + chosen).encode()).hexdigest()


@cache
def code_digest() -> str:
    """Of the source itself, since a version number is easily left unchanged."""
    digest = hashlib.sha256(metadata.version("genai-prices").encode())
    for package in _PACKAGES:
        for path in sorted(Path(str(resources.files(package))).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
