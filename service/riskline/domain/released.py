"""Transfers that were stored before there were chains, as today's ledger keeps them."""

from riskline.domain import assets
from riskline.domain.addresses import folded
from riskline.domain.assets import ETHER, USUAL_DECIMALS
from riskline.domain.chains import ETHEREUM
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Kind, Transfer, checked

# No transfer of a shipped asset with few decimals has been this many whole tokens.
_IMPLAUSIBLE_UNITS = 10**10


def upgraded(stored: Transfer) -> Transfer:
    """Takes a transfer with no chain. One that has a chain is returned as it is."""
    if stored.chain:
        return stored
    asset = "" if stored.asset == ETHER else stored.asset
    try:
        now = checked(stored._replace(asset=asset, decimals=None))
    except InvalidInputError:
        # It was accepted once, and a ledger loses nothing.
        return stored._replace(chain=ETHEREUM)
    known = assets.shipped(now.chain, now.asset)
    if known is None:
        assumed = stored.decimals is None and _is_from_a_web_export(stored)
        return now._replace(decimals=stored.decimals, decimals_assumed=assumed)
    if stored.decimals is not None:
        exact = stored.amount * 10**known.decimals // 10**stored.decimals
        return now._replace(amount=exact)
    scale = 10 ** (USUAL_DECIMALS - known.decimals)
    too_large = stored.amount >= _IMPLAUSIBLE_UNITS * 10**known.decimals
    if stored.amount % scale == 0 and (too_large or _is_from_a_web_export(stored)):
        return now._replace(amount=stored.amount // scale)
    return now


def as_spelled(sent: Transfer) -> Transfer:
    """What was stored then for a transfer that a caller sends."""
    return sent._replace(
        hash=folded(sent.hash.strip()),
        sender=folded(sent.sender.strip()),
        recipient=folded(sent.recipient.strip()),
        created_contract=folded(sent.created_contract.strip()),
        asset=ETHER if sent.asset.upper() in ("", ETHER) else folded(sent.asset.strip()),
        decimals=sent.decimals if sent.kind is Kind.TOKEN else None,
    )


def _is_from_a_web_export(stored: Transfer) -> bool:
    """Those gave whole tokens, which were stored times 10^18. Etherscan's API gave decimals."""
    named = stored.kind is Kind.TOKEN and bool(stored.token_name)
    return named and stored.block is not None and stored.position is None
