"""Many models: the search, its record in the store, and the command line."""
