"""The training loop, with its checkpoints, its recovery from divergence and its fast path.

It may import every folder of `trainables` but `inference`.
"""
