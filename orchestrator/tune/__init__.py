"""Ray Tune places the jobs. It decides nothing and stores nothing, so resuming simply builds a new `Tuner`.

It may import `driver`, `privacy` and all that `driver` may. Ray is imported here and nowhere else.
"""
