"""AUROC, calibration and OOD detection on NumPy arrays, as the sweeps compute them."""

from trainables.evaluation.metrics import auroc, calibration, ood_detection

__all__ = ["auroc", "calibration", "ood_detection"]
