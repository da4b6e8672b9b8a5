"""From predictions to numbers: metrics, OOD scores, intervals, baselines and review thresholds.

It may import `settings`, `data`, `networks` and `methods`.
"""
