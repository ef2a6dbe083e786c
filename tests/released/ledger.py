"""The invented ledger, lists and policy of a frozen release."""

THIEF, MULE, HOLDER, POOL, WALLET = ("0x" + pair * 20 for pair in ("ba", "c1", "d2", "e3", "f4"))
USDT = "0xdac17f958d2ee523a2206206994597c13d831ec7"
TRON_USDT = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t"
TOKEN = "0x" + "70" * 20
# One key in its two Tron spellings.
TRON_THIEF, TRON_THIEF_IN_HEX = "TR54w53D2Fmp6kPWcBvdRU3b2MKsDAy3wb", "41" + "a5" * 20
TRON_MULE, TRON_WALLET = "TSdJs9KpwGUGgqvz1V1nPUXhw3wfKU8TTs", "TUBYoDcSrHAjGwUTQn6wMV1pqkZTWZdQJX"
UNPREFIXED = "9f" * 20
ETHER = 10**18

POLICY = """
[exposure]
review = 0.05

[[rule]]
name = "large"
route = "REVIEW"
when = { amount = { at_least = 10_000 } }

[[rule]]
name = "trusted"
route = "CLEAR"
when = { subject_id = "trusted", exposure = { below = 0.05 } }
"""


def moved(number, sender, recipient, amount, **fields):
    time = {"seconds": 1_700_000_000 + 600 * number}
    parties = {"sender": sender, "recipient": recipient}
    return {"hash": f"0x{number:064x}", "time": time, "amount": str(amount)} | parties | fields


def on_tron(number, *rest, **fields):
    return moved(number, *rest, hash=f"{number:064x}", asset=TRON_USDT, **fields)


def fill(call, model):
    history = [moved(n, POOL, HOLDER, ETHER, block=n, position=0) for n in range(1, 31)]
    history += [
        moved(31, THIEF, MULE, 10 * ETHER),
        moved(32, MULE, HOLDER, 10 * ETHER, kind="TRANSFER_KIND_INTERNAL"),
        moved(33, POOL, HOLDER, 500 * ETHER, failed=True, block=33),
        moved(34, HOLDER, "", 0, created_contract=TOKEN),
        moved(35, THIEF, MULE, 300 * 10**6, asset=USDT),
        # As `transfers import` sent a row of Etherscan's web export: 100 USDT.
        moved(36, POOL, MULE, 100 * ETHER, asset=USDT, block=36, token_name="Tether USD"),
        moved(37, POOL, MULE, 5 * 10**8, asset=TOKEN, decimals=8, token_name="Invented"),
        on_tron(38, TRON_THIEF_IN_HEX, TRON_MULE, 70 * 10**6, decimals=6),
    ]
    call("RecordTransfers", transfers=history)
    denied = [{"address": THIEF, "reason": "an invented theft"}, {"address": TRON_THIEF}]
    call("ImportList", name="stolen", kind="LIST_KIND_DENY", entries=denied)
    call("ChangeList", name="stolen", add=[{"address": UNPREFIXED}])
    call("ImportList", name="pools", kind="LIST_KIND_SERVICE", entries=[{"address": POOL}])
    call("ApplyPolicy", policy=POLICY)

    deposits = [
        moved(40, HOLDER, WALLET, 2 * ETHER, subject_id="customer-1", attributes={"a": "é"}),
        moved(41, POOL, WALLET, 50_000 * 10**6, asset=USDT, subject_id="trusted"),
        moved(42, THIEF.upper(), WALLET, ETHER),
        moved(43, WALLET, MULE, ETHER, direction="DIRECTION_WITHDRAWAL"),
        moved(44, POOL, WALLET, 20_000 * 10**6, asset="USDT", decimals=6),
    ]
    call("ScoreTransfers", model=model, transfers=deposits, addresses=[MULE, TRON_THIEF_IN_HEX])
    from_tron = on_tron(45, TRON_MULE, TRON_WALLET, 70 * 10**6, decimals=6, subject_id="trusted")
    call("ScoreTransfers", model=model, transfers=[from_tron], explain=True)
