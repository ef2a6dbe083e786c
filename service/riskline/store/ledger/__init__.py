"""Transfers, what is worked out from them, and the lists and policies that judge them."""
