"""Private: the serving process: its settings, ports, workers, upkeep and shutdown."""
