"""Showing a sweep in a terminal, for the command line and the Python interface alike.

It may import every folder of `orchestrator` but `remote` and `cli`.
"""
