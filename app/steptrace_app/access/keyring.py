"""The server's tokens, and the browser sessions that they open."""

import hashlib
import hmac
import os
import re
import time
from collections.abc import Iterable

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.settings.server import Tokens

SCOPES = ("ingest", "read", "admin")
EVERYTHING = frozenset(SCOPES)
SESSION_S = 7 * 86_400


class Keyring:
    def __init__(self, configured: Tokens, own_token: str) -> None:
        """``own_token`` is for commands on this machine, which find it beside the database."""
        self._tokens = [
            (token, scope) for scope in SCOPES for token in _tokens_of(scope, configured)
        ]
        self.is_locked = bool(self._tokens)
        self._tokens.append((own_token, "admin"))

    def scopes_of(self, token: str) -> frozenset[str]:
        """Digests are compared, all of them, so the time taken gives away not even a length."""
        given = _digest(token)
        return _granted(
            s for known, s in self._tokens if hmac.compare_digest(_digest(known), given)
        )

    def scopes_of_header(self, authorization: str) -> frozenset[str]:
        scheme, _, token = authorization.strip().partition(" ")
        return self.scopes_of(token.strip()) if scheme.lower() == "bearer" else frozenset()

    def open_session(self, token: str) -> str:
        """A cookie value that outlives a restart, ends with its token, and doesn't reveal it."""
        return _session(token, int(time.time()) + SESSION_S)

    def scopes_of_session(self, session: str) -> frozenset[str]:
        match = re.fullmatch(r"([0-9]{1,12})\.[0-9a-f]{64}", session)
        if not match or int(match[1]) < time.time():
            return frozenset()
        return _granted(
            scope
            for token, scope in self._tokens
            if hmac.compare_digest(_session(token, int(match[1])), session)
        )


def _tokens_of(scope: str, configured: Tokens) -> list[str]:
    variable = f"STEPTRACE_{scope.upper()}_TOKEN"
    tokens = [secret.get_secret_value() for secret in getattr(configured, scope)]
    tokens += filter(None, [os.environ.get(variable, "").strip()])
    if not all(re.fullmatch(r"[!-~]+", token) for token in tokens):
        raise BadInputError(
            f"a token in tokens.{scope} or {variable} is empty, or has a space or a character "
            "that no header can carry; make one with `openssl rand -hex 24`"
        )
    return tokens


def _granted(scopes: Iterable[str]) -> frozenset[str]:
    found = frozenset(scopes)
    return EVERYTHING if "admin" in found else found


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _session(token: str, expires: int) -> str:
    return f"{expires}.{hmac.new(token.encode(), b'session %d' % expires, 'sha256').hexdigest()}"
