"""The loop that owns a running sweep: it hands out jobs, and records what comes back.

It may import `store`, `records`, `search`, `inputs`, `worker` and `tracking`. It knows nothing of Ray.
"""
