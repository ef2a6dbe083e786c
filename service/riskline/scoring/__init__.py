"""Private: the request path."""
