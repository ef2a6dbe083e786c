"""Private: the uncertainty methods that MC-AA is compared with. None of them is served."""
