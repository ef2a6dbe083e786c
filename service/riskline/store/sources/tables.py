"""The tables of the sources. None holds a URL or a key."""

from sqlalchemy import BigInteger, Boolean, Index, Integer

from riskline.store.tables import Text, keyed_table, where

# Who may call or work next, and from when.
turns = keyed_table("source_turns", 1, name=Text, holder=Text, free_time=BigInteger)

# The last block of each account's history that was fetched.
fetched = keyed_table("fetched", 1, account=Text, block=BigInteger, time=BigInteger, hub=Boolean)

# Traces to make, and those just made, whose `coverage` is not empty.
traces = keyed_table(
    "traces",
    1,
    key=Text,
    chain=Text,
    urgency=BigInteger,
    due_time=BigInteger,
    failures=Integer,
    waits_for=Text,
    question=Text,
    coverage=Text,
)
Index("traces_to_make", traces.c.chain, traces.c.urgency, **where("coverage = ''"))
Index("traces_made", traces.c.due_time, **where("coverage <> ''"))

followers = keyed_table(
    "followers",
    1,
    chain=Text,
    first=BigInteger,
    block=BigInteger,
    hash=Text,
    time=BigInteger,
    final=BigInteger,
    traces=Boolean,
    contact_time=BigInteger,
    failure=Text,
)
# The latest that were read, to find where a reorganisation began.
followed_blocks = keyed_table(
    "followed_blocks", 2, chain=Text, block=BigInteger, hash=Text, time=BigInteger
)
# Payments into own addresses. The `content` is emptied once one is decided.
followed_deposits = keyed_table(
    "followed_deposits",
    1,
    transaction_id=Text,
    chain=Text,
    request_id=Text,
    content=Text,
)
Index("deposits_to_decide", followed_deposits.c.chain, **where("content <> ''"))
# Transfers of withdrawn blocks, until it is known whether they are in the blocks that replace them.
departures = keyed_table("departures", 2, chain=Text, transaction_id=Text)
