"""From what is on a researcher's disk to batches. Only `feed` imports torch.

path → formats/ (a table, a row for each image) → splits → cache (decoded once) → dataset → feed
"""
