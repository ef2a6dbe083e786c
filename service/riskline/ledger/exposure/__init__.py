"""Follows funds forward from denied and watched addresses, through any number of hops.

What an account passes on depends only on earlier moments, and on the other transfers of the same
moment, which are solved together. So working an account out again whenever its inputs change always
ends at the same result. Amounts are whole numbers and shares are fractions, so it is exact.
"""
