"""Ray Tune places the jobs. It decides nothing and stores nothing, so resuming simply builds a new `Tuner`."""
