"""Brings a pulled model that an earlier release stored up to date, as it is opened.

Only this package and `orchestrator.migrations`, which does the same for sweeps, know the earlier formats.
"""
