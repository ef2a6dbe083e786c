"""The envelopes that explorers put around their rows, and their errors."""

from riskline.domain.errors import InvalidInputError, quoted

_SHOWN_CHARACTERS = 200


def unwrapped(value: object, name: object, notes: set[str]) -> object:
    """A reply's rows, or else `value` itself. An object is a tuple of its pairs."""
    if not isinstance(value, tuple):
        return value
    reply = dict(value)
    if reply.keys() == {"status", "message", "result"}:
        return _etherscan(reply, name, notes)
    if reply.keys() == {"success", "meta", "data"} and reply["success"] is True:
        meta = dict(reply["meta"]) if isinstance(reply["meta"], tuple) else {}
        if meta.get("fingerprint") or meta.get("links"):
            notes.add(_next_page(name))
        return reply["data"]
    if reply.keys() == {"Error"} or _is_refusal(reply):
        raise _error(name, "TronGrid", reply.get("Error") or reply.get("error"))
    if "total" in reply and isinstance(rows := reply.get("token_transfers"), list):
        if reply["total"] != str(len(rows)):
            notes.add(_next_page(name))
        return rows
    return value


def _etherscan(reply: dict[str, object], name: object, notes: set[str]) -> list[object]:
    """Blockscout answers in the same envelope, and adds the status 2."""
    rows, message = reply["result"], str(reply["message"])
    if isinstance(rows, list) and reply["status"] == "2":
        notes.add(
            f"Warning: {name} is incomplete ({quoted(message, _SHOWN_CHARACTERS)}), "
            "so the history is cut. Request it again later."
        )
        return rows
    if isinstance(rows, list) and (rows or message.startswith(("OK", "No "))):
        return rows
    raise _error(name, "Etherscan", rows or message)


def _is_refusal(reply: dict[str, object]) -> bool:
    """A failed transfer's row has other keys too."""
    own = {"success", "error", "statusCode", "meta", "data"}
    return reply.get("success") is False and reply.keys() <= own


def _next_page(name: object) -> str:
    return (
        f"Warning: {name} is one page of several, so the history is cut unless you give the "
        "others too."
    )


def _error(name: object, explorer: str, said: object) -> InvalidInputError:
    return InvalidInputError(
        f"{name} is an error reply from {explorer}: {quoted(str(said), _SHOWN_CHARACTERS)}; "
        "request it again"
    )
