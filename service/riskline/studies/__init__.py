"""Private: the papers' comparisons, ablations and active learning."""
