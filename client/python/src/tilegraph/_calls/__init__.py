"""Every call of the API, as a plan of steps. Both clients are made of these functions."""
