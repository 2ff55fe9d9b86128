"""Failures that a user can act on. Commands, routes and pages show only their message."""


class SteptraceError(Exception):
    """The message says what happened, with which value, and what to do next."""


class BadInputError(SteptraceError):
    """The request cannot succeed as it is (HTTP 400)."""


class NotFoundError(SteptraceError):
    """No task or step has that id (HTTP 404)."""


class TooLargeError(BadInputError):
    """The input is past a documented limit (HTTP 413)."""


class UnavailableError(SteptraceError):
    """The store is busy, full or unreachable. The same request may succeed later (HTTP 503)."""


class LockedError(UnavailableError):
    """Another process has the database file open."""
