"""Deals patients to training, validation and test, and to folds."""
