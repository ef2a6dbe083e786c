import pytest

from riskline.domain import assets
from riskline.domain.errors import InvalidInputError
from tests.files.samples import (
    API_ETHER,
    API_TOKEN,
    ETL_ETHER,
    ETL_TOKEN,
    PAGE,
    PAYMENT,
    PLAIN,
    SCOUT_TOKEN,
    TRON_A,
    TRON_B,
    WEB_ETHER,
    WEB_TOKEN,
    A,
    as_csv,
    piped,
    read,
    spooled,
)

BSC_USDT = assets.with_symbol("bsc", "USDT").id


def export(coin):
    return {key.replace("(ETH)", f"({coin})"): value for key, value in WEB_ETHER.items()}


@pytest.mark.parametrize(
    ("row", "given", "chain", "asset"),
    [
        (PLAIN, "", "ethereum", "ETH"),
        (PLAIN, "bsc", "bsc", "BNB"),
        (PLAIN | {"network": "Polygon PoS", "chain_id": 137}, "", "polygon", "POL"),
        (PLAIN | {"chain": "", "asset": "ETH"}, "59144", "59144", "COIN"),
        (PLAIN | {"chain": 43114, "asset": "AVAX"}, "", "43114", "COIN"),
        (PLAIN | {"chain": "BEP20", "asset": "USDT"}, "bsc", "bsc", BSC_USDT),
        (PLAIN | {"from": f"41{A[2:]}", "to": TRON_B, "amount": 1}, "", "tron", "TRX"),
        (export("BNB"), "", "bsc", "BNB"),
        (export("MATIC"), "", "polygon", "POL"),
        (export("POL"), "polygon", "polygon", "POL"),
        (export("AVAX"), "", "43114", "COIN"),
        (export("NEW"), "777", "777", "COIN"),
        (export("ETH"), "base", "base", "ETH"),
        (PAGE | {"Amount": "1.5 BNB"}, "", "bsc", "BNB"),
        (WEB_TOKEN | {"ContractAddress": BSC_USDT}, "bsc", "bsc", BSC_USDT),
        (WEB_TOKEN | {"ContractAddress": BSC_USDT}, "ethereum", "ethereum", BSC_USDT),
        (ETL_ETHER | {"chain_id": 10}, "", "optimism", "ETH"),
    ],
)
def test_the_option_a_column_the_layout_or_the_addresses_give_the_chain(
    save, row, given, chain, asset
):
    found = read(save([row]), chain=given) + piped(as_csv([row]), chain=given)
    assert [(each.chain, each.asset) for each in found] == [(chain, asset)] * 2


@pytest.mark.parametrize(
    ("row", "given", "message"),
    [
        (PLAIN | {"chain": "base"}, "bsc", "it is on base, but --chain is bsc"),
        (PLAIN | {"chain": "base", "chain_id": 1}, "", "on ethereum, but its chain is base"),
        (PLAIN | {"chain": "solana"}, "", 'chain "solana" is unknown'),
        (PLAIN | {"chain": "bsc", "asset": "ETH"}, "", "moves the coin ETH, not BNB"),
        (PLAIN | {"from": TRON_A}, "base", "written as tron's"),
        (export("BNB"), "ethereum", "coin BNB, not ETH, but --chain is ethereum"),
        (export("ETH"), "polygon", "coin ETH, not POL"),
        (export("NEW"), "", '"NEW" is unknown; add --chain'),
        (API_TOKEN, "tron", "EVM chain's explorer, but --chain is tron"),
        (WEB_TOKEN | {"ContractAddress": BSC_USDT}, "", "is USDT on bsc; say which with --chain"),
        (PLAIN | {"asset": BSC_USDT}, "", "is USDT on bsc"),
    ],
)
def test_a_contradiction_or_a_doubt_is_refused(save, row, given, message):
    with pytest.raises(InvalidInputError, match=message):
        read(save([row]), chain=given)


@pytest.mark.parametrize("silent", [WEB_TOKEN, API_ETHER, SCOUT_TOKEN, ETL_ETHER])
def test_an_export_that_names_no_chain_is_not_ethereums_beside_another_chains(save, silent):
    files = [save([silent]), save([export("BNB")])]
    for ordered in files, files[::-1]:
        with pytest.raises(InvalidInputError, match=f"{files[0]} names no chain, and .* on bsc"):
            read(*ordered)
    assert [each.chain for each in read(*files, chain="bsc")] == ["bsc", "bsc"]


def test_one_hash_on_two_chains_is_two_transfers(save):
    batch = spooled(save([export("BNB")]), save([export("ETH")]), save([PLAIN]))
    assert [each.chain for each in batch.transfers] == ["bsc", "ethereum", "ethereum"]
    assert batch.repeated == [False, False, True]


def test_a_blocks_time_holds_on_its_own_chain_alone(save):
    tokens = save([ETL_TOKEN | {"chain": "base"}])
    with pytest.raises(InvalidInputError, match=r"has no times.* block 7"):
        read(tokens, save([PLAIN]))
    assert read(tokens, save([PLAIN | {"chain": "base"}]))[0].time == PAYMENT.time
