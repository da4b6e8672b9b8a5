"""Keeps a user's own objects in a checkpoint: tensors as tensors, and all else as JSON. Nothing is pickled."""
