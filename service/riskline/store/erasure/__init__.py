"""Erasing a customer from every table."""
