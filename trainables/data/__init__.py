"""From what is on a researcher's disk to batches.

    path → importers/ → table → checks/ → splits/ → decode, into the cache → dataset → batches

`prepare` leads a data set that way once. The table is stored, and from then on `locate` takes the place of the steps
up to decoding. It may import `settings`. Only `batches` and `augmentation` import torch.
"""
