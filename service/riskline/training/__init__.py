"""Private: what makes a bundle."""
