"""Private: transfers, and what they say about an address."""
