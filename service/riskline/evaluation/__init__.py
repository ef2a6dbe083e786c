"""Private: measuring a bundle, and its report."""
