"""Private: the cones that transactions are scored on."""
