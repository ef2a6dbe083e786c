"""Private: a model's life, from opening its bundle to replaying its decisions."""
