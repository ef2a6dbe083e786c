"""Private: reads chains from the explorers and nodes that the operator names."""
