"""Images and first weights, made ready for the workers.

It may import `store`, `records` and `search`.
"""
