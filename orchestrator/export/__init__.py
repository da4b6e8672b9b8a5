"""Pulling a model out of a sweep, and using it together with its data.

It may import `store`, `records`, `search` and `inputs`.
"""
