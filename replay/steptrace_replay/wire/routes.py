"""What a request to a provider asks for, by its path."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

_PATHS = {
    "count_tokens": r"/(count_tokens|responses/input_tokens|count-tokens(:rawPredict)?)",
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": r"/messages|/model/(?P<bedrock>.+)/invoke(?P<framed>-with-response-stream)?"
    r"|/publishers/anthropic/models/(?P<vertex>.+):(rawPredict|streamRawPredict)",
    "embeddings": "/embeddings",
    "moderations": "/moderations",
    "conversations": "/conversations",
}


@dataclass(frozen=True)
class Route:
    kind: str
    model: str | None
    """Bedrock and Vertex name the model in the path, and not in the body."""
    framed: bool
    """Whether the answer is a stream in Amazon's binary framing."""


def route_of(path: str) -> Route | None:
    for kind, pattern in _PATHS.items():
        if found := re.search(f"(?:{pattern})/?$", path):
            parts = found.groupdict()
            model = parts.get("bedrock") or parts.get("vertex")
            return Route(kind, model and unquote(model), bool(parts.get("framed")))
    return None
