"""The tables of the ledger. Numbers that can pass 64 bits are text."""

from sqlalchemy import BigInteger, Boolean, Index, Integer

from riskline.store.tables import Text, keyed_table, where

# Each transfer that counts, as the report that stands. The content is a `Transfer` as a JSON array,
# its parties are accounts, and an unknown block is -1.
transfers = keyed_table(
    "transfers",
    0,
    identity=Text,
    time=BigInteger,
    sender=Text,
    payee=Text,
    chain=Text,
    block=BigInteger,
    content=Text,
)
Index("transfers_by_identity", transfers.c.identity, unique=True)
Index("transfers_by_sender", transfers.c.sender, transfers.c.time)
Index("transfers_by_payee", transfers.c.payee, transfers.c.time)
Index("transfers_by_block", transfers.c.chain, transfers.c.block, **where("block >= 0"))

# The best report from each other block that a transfer was seen in, in case a block is withdrawn.
other_reports = keyed_table(
    "other_reports",
    3,
    identity=Text,
    block=BigInteger,
    block_hash=Text,
    chain=Text,
    withdrawn=Boolean,
    content=Text,
)
Index("other_reports_by_block", other_reports.c.chain, other_reports.c.block)
withdrawn_blocks = keyed_table("withdrawn_blocks", 2, hash=Text, chain=Text)

# An account's profile at the end of a moment, and when each thing that they count once first
# appeared, by their hashes. Both only spare reading a history again.
summaries = keyed_table("summaries", 2, account=Text, time=BigInteger, content=Text)
first_seen = keyed_table("first_seen", 2, account=BigInteger, mark=BigInteger, time=BigInteger)

# The parts of a transfer that came from listed addresses, and what each mostly came by.
taints = keyed_table("taints", 1, identity=Text, sources=Text, content=Text)
# The keys that exposure has reached, with the ledger's version when it last changed for each.
traced = keyed_table("traced", 1, key=Text, version=BigInteger)
# What a traced account had received at the end of a moment.
holdings = keyed_table("holdings", 2, account=Text, time=BigInteger, content=Text)
# Accounts whose payments must be worked out again from a time on, and how many to read at once.
backlog = keyed_table("backlog", 1, account=Text, time=BigInteger, span=Integer)
Index("backlog_by_time", backlog.c.time)

# Terms whose decisions must be routed again, the last one that was, and the ledger's version when
# the term was added.
rechecks = keyed_table("recheck_terms", 1, term=Text, before_id=Text, version=BigInteger)
Index("recheck_terms_by_progress", rechecks.c.before_id)

# The transfers that a rule's window counts for a customer or an address.
window_hits = keyed_table(
    "window_hits", 3, owner=Text, time=BigInteger, transaction_id=Text, content=Text
)

# One row. The first number rises when exposure changes, and the second with assets and prices.
ledger_state = keyed_table("ledger_state", 0, version=BigInteger, assets_version=BigInteger)

assets = keyed_table("assets", 2, chain=Text, id=Text, content=Text)
prices = keyed_table("prices", 2, symbol=Text, day=Text, usd=Text)
