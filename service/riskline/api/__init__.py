"""Private: the service's operations, and the fronts that offer them."""
