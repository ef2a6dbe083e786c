"""The words that files use for success, kinds of call and directions. Any other is refused."""

import functools
import re
from collections.abc import Mapping
from typing import TypeVar

from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Direction
from riskline.files.transfers.cells import Row, Skip

_Meaning = TypeVar("_Meaning")

DIRECTIONS = {
    "deposit": Direction.DEPOSIT,
    **dict.fromkeys(("withdrawal", "withdraw"), Direction.WITHDRAWAL),
}
# An explorer means these from the side of the address that it lists, which may be anyone's.
OWN_DIRECTIONS = {
    **DIRECTIONS,
    **dict.fromkeys(("in", "incoming", "inbound"), Direction.DEPOSIT),
    **dict.fromkeys(("out", "outgoing", "outbound"), Direction.WITHDRAWAL),
}
# The types of call, event and token that move no funds.
NO_TRANSFER = {
    **dict.fromkeys(("delegatecall", "callcode", "staticcall"), Skip.DELEGATED),
    **dict.fromkeys(("approval", "approve", "approvalforall"), Skip.APPROVAL),
    **dict.fromkeys(("erc721", "erc1155", "trc721", "trc1155", "nft"), Skip.NFT),
}

_TRUTH = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "error(0)", "error(1)"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False),
}
_SUCCESS = re.compile(
    r"success(?:ful)?|succeeded|ok|true|1|0x1|confirmed|completed?|done|settled|mined|"
    r"finali[sz]ed|credited|executed"
)
_FAILURE = re.compile(
    r"fail|error|revert|reject|cancel|drop|false|unsuccessful|declined|expired|executionreverted|"
    r"outof(?:gas|energy|time|memory)|bad(?:instruction|jump)|invalid|illegal|stack|transferfailed"
)
_NO_ERROR = ("", "0", "00", "false", "no", "none", "null", "nan", "na", "ok", "success")
_CALLS = ("", "call", "create", "create2", "suicide", "selfdestruct")
_UNPAID = {
    **NO_TRANSFER,
    **dict.fromkeys(("reward", "genesis", "daofork"), Skip.REWARD),
    **dict.fromkeys(("stop", "invalid"), Skip.EMPTY_CALL),
}
_ZERO = re.compile(r"[0.]*(?:E-\d+)?")


@functools.lru_cache(maxsize=256)
def bare(text: str) -> str:
    """Without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, text.lower()))


def meaning(field: str, text: str, meanings: Mapping[str, _Meaning]) -> _Meaning | None:
    if not text:
        return None
    try:
        return meanings[text.lower()]
    except KeyError:
        usual = " or ".join(dict.fromkeys(str(word).lower() for word in meanings.values()))
        raise InvalidInputError(f"{field} is {quoted(text)}; write {usual}") from None


def failed(row: Row) -> bool:
    """Any one cell that says so is enough."""
    return bool(
        (row.failed and meaning("failed", row.failed, _TRUTH))
        or (row.succeeded and not meaning("success", row.succeeded, _TRUTH))
        or (row.error and bare(row.error) not in _NO_ERROR)
        or (row.status and is_failure("status", row.status))
        or (row.result and is_failure("result", row.result))
    )


def is_failure(field: str, text: str) -> bool:
    # Digits go by their spelling: -1 is not 1.
    word = bare(text) if any(map(str.isalpha, text)) else text.removesuffix(".0")
    if _SUCCESS.fullmatch(word):
        return False
    if _FAILURE.match(word):
        return True
    if word == "0":
        raise InvalidInputError(
            f'{field} "0" means success in some files and failure in others; '
            'rename that column "failed" or "success"'
        )
    raise InvalidInputError(
        f"{field} is {quoted(text)}, which does not say whether the funds moved; "
        "write success or failed, or remove the row"
    )


def unpaid_call(row: Row) -> Skip | None:
    """Why a call inside a transaction pays nobody, whatever value it shows."""
    for text in row.type, row.call_type:
        if skip := _UNPAID.get(bare(text)):
            return skip
        if bare(text) not in _CALLS:
            raise InvalidInputError(
                f"the call's type is {quoted(text)}, which is unknown; "
                "write call if it paid its recipient, or remove the row"
            )
    return None


def is_zero(amount: str) -> bool:
    return bool(_ZERO.fullmatch(amount))
