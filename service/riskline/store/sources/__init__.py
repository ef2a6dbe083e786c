"""What the service remembers of explorers and nodes."""
