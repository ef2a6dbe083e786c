"""Private: API keys, and sign-in by OpenID Connect."""
