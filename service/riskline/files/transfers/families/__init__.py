"""One module for each family of sources: its layouts, and a mapper for each. None opens a file."""
