"""Private: the records, errors and limits that every other package shares."""
