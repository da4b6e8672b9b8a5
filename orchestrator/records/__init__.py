"""What the store holds about a sweep: its trials, checkpoints, predictions and lease.

It may import `store`.
"""
