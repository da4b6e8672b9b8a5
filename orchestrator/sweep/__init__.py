"""A sweep's life: estimating, creating, running, finalizing, continuing, stopping and deleting it.

It may import every folder of `orchestrator` but `terminal`, `remote` and `cli`.
"""
