"""Private: from scores to routes."""
