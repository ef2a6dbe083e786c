"""Private: pool-based active learning, simulated on data whose labels are known."""
