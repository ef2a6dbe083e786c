"""Inflates a request's body, no further than a limit."""

import zlib

from riskline.api.wire import Body
from riskline.domain.errors import InvalidInputError

_GZIP = 16 + zlib.MAX_WBITS
# It inflates to a thousand times this at most.
_STEP_BYTES = 4096


def inflate(body: Body, limit: int) -> bytearray | None:
    """None if it passes `limit`."""
    inflater, whole = zlib.decompressobj(_GZIP), bytearray()
    try:
        for start in range(0, len(body), _STEP_BYTES):
            whole += inflater.decompress(body[start : start + _STEP_BYTES], limit + 1 - len(whole))
            if len(whole) > limit:
                return None
            if inflater.unused_data:
                break
    except zlib.error:
        raise InvalidInputError("the body is not gzip, as content-encoding says it is") from None
    # Connect takes an empty body as an empty message, whatever its encoding.
    if body and (not inflater.eof or inflater.unused_data):
        raise InvalidInputError("the body is not one whole gzip stream; compress it in one piece")
    return whole
