"""Private: the evidence on a model, as figures, charts and one page."""
