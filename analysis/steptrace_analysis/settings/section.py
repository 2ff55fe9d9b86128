"""The base of every table in ``steptrace.toml``."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A misspelt setting is an error, since ignoring it would silently change figures."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
