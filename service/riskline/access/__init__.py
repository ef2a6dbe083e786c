"""Private: API keys."""
