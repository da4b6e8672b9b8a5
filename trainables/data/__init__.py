"""From what is on a researcher's disk to batches.

    path → formats/ (a table, a row for each image) → splits → preprocess → cache → dataset → batches

It may import `settings`. Only `batches` and `augmentation` import torch.
"""
