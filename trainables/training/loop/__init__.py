"""A user's whole training loop: the `trial` that it is given, and the trainer that drives it."""
