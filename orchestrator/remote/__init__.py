"""Handing work to a Ray cluster: `submit` runs on the user's machine, and `__main__` on the cluster's head.

`doctor` checks the machines on either side.
It may import every folder of `orchestrator` but `cli`.
"""
