"""What a worker does with a job: it trains a trial, or evaluates one on the test data.

It may import `store`, `records`, `search` and `inputs`.
"""
