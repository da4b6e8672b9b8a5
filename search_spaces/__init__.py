"""What to try: sweep files, their ranges and the presets.

It may import the modules of `trainables` that need no torch.
"""
