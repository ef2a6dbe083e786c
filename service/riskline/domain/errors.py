"""Failures that a caller or an operator can act on. Each message is one line."""

import json


class RisklineError(Exception):
    """The base of every expected failure."""

    # Set by the client, so that a call with an unknown outcome can be repeated safely.
    request_id: str = ""


class InvalidInputError(RisklineError):
    """The caller sent a value, file or setting that cannot be used."""


class NotFoundError(RisklineError):
    """The caller named a model, decision or case that does not exist."""


class RequestReusedError(RisklineError):
    """The caller repeated a request id with another payload."""


class ConflictError(RisklineError):
    """The caller asked for a change that the present state of a case or model forbids."""


class UnauthenticatedError(RisklineError):
    """The caller sent no API key, or one that is unknown or revoked."""


class PermissionDeniedError(RisklineError):
    """The caller's key lacks the role."""


class OverloadedError(RisklineError):
    """The service has too much work waiting; the call may be repeated."""


class UnavailableError(RisklineError):
    """The service or its store cannot be reached; the call may be repeated."""


class TamperedError(RisklineError):
    """The log does not match its chain, or a case its events."""


def quoted(text: str, limit: int = 80) -> str:
    """Users' text as it appears in a message: short, on one line, and inert in a terminal."""
    short = text if len(text) <= limit else text[:limit] + "..."
    return json.dumps(short, ensure_ascii=not short.isprintable())
