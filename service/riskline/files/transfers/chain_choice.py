"""Which chain a row is on. Plain hex is Ethereum's, unless something in the command says not."""

from riskline.domain import addresses, assets, chains
from riskline.domain.chains import BITCOIN, ETHEREUM, TRON
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Kind, Transfer
from riskline.files.transfers.cells import Layout, Origin, Row

# By id, the chains with no name here whose explorers name a coin of their own.
_OTHER_COINS = {
    "25": "CRO",
    "100": "XDAI",
    "146": "S",
    "250": "FTM",
    "1284": "GLMR",
    "1285": "MOVR",
    "5000": "MNT",
    "42220": "CELO",
    "43114": "AVAX",
    "80094": "BERA",
}
_COINS = {chain: assets.coin(chain).id for chain in chains.NAMES} | _OTHER_COINS
# Several chains pay in ether, so it names none.
_BY_COIN = {coin: chain for chain, coin in _COINS.items()} | {assets.ETHER: ""}
_EVM_ONLY = (Origin.ETHERSCAN_WEB, Origin.ETHERSCAN_API, Origin.BLOCKSCOUT)
_ELSEWHERE = {
    addresses.key(asset.id): asset
    for asset in assets.SHIPPED
    if asset != assets.coin(asset.chain) and not assets.shipped(ETHEREUM, asset.id)
}


def is_coin(symbol: str, chain: str) -> bool:
    return assets.symbol(symbol) == _COINS.get(chain)


class ChainChoice:
    """One for a command, since one file can cast doubt on another."""

    def __init__(self, given: str) -> None:
        self._given = given
        # The first file that names each EVM chain but Ethereum.
        self._naming: dict[str, object] = {}
        # The first explorer's file that names no chain, by the coin that it names, if any.
        self._silent: dict[str, object] = {}

    def stated(self, row: Row, layout: Layout, coin: str = "") -> str:
        """Empty where only the form of the addresses can say."""
        chain = self._given or layout.chain
        if row.chain or row.chain_id or layout.chain:
            cells = filter(None, (layout.chain, row.chain, row.chain_id))
            for named in map(chains.parse, cells):
                if chain not in ("", named):
                    raise self._contradiction(f"it is on {named}", chain)
                chain = named
        if not chain and layout.columns.keys() & {"chain", "chain_id"} and row.sender[:2] == "0x":
            raise InvalidInputError("its chain is blank; fill it in, or give --chain")
        if coin and not chain:
            if (symbol := assets.symbol(coin)) not in _BY_COIN:
                raise InvalidInputError(
                    f"its coin {quoted(coin)} is unknown; add --chain with its chain's id"
                )
            chain = _BY_COIN[symbol]
        if chain in (TRON, BITCOIN) and layout.origin in _EVM_ONLY:
            raise self._contradiction("it is from an EVM chain's explorer", chain)
        return chain

    def confirm(
        self, transfer: Transfer, stated: str, coin: str, origin: Origin, name: object
    ) -> None:
        """Refuses a row whose coin is not its chain's, or whose chain is in doubt."""
        chain = transfer.chain
        if coin and chain in _COINS and not is_coin(coin, chain):
            raise self._contradiction(f"it moves the coin {coin}, not {_COINS[chain]}", chain)
        if self._given or chain in (TRON, BITCOIN):
            return
        if stated:
            if chain != ETHEREUM and chain not in self._naming:
                self._naming[chain] = name
                self._check_doubt()
            return
        if transfer.kind is Kind.TOKEN and (asset := _ELSEWHERE.get(transfer.asset)):
            raise InvalidInputError(
                f"it names no chain, and its token {transfer.asset} is {asset.symbol} on "
                f"{asset.chain}; say which with --chain, or in a column called chain"
            )
        if origin is not Origin.PLAIN and coin not in self._silent:
            self._silent[coin] = name
            self._check_doubt()

    def _check_doubt(self) -> None:
        for chain, naming in self._naming.items():
            for coin, silent in self._silent.items():
                if not coin or _COINS.get(chain, coin) == coin:
                    raise InvalidInputError(
                        f"{silent} names no chain, and {naming} is on {chain}; say which with "
                        "--chain, and give each chain's files in a command of their own"
                    )

    def _contradiction(self, fact: str, chain: str) -> InvalidInputError:
        if chain == self._given:
            return InvalidInputError(
                f"{fact}, but --chain is {chain}; correct --chain, or leave it out"
            )
        return InvalidInputError(f"{fact}, but its chain is {chain}; correct one")
