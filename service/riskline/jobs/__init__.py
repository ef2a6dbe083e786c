"""Private: whole files through a service, which may be one inside this process."""
