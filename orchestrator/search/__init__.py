"""What to try next, what to stop and who won. All are pure functions of the records.

It may import `store` and `records`. Optuna is imported here and nowhere else.
"""
