"""Decisions and events, and the chain that seals them."""
