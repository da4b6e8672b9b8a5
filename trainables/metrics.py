"""A released import path. The documented one is `jemsweep.metrics`."""

from trainables.evaluation.metrics import Calibration, OodDetection, auroc, calibration, class_aurocs, ood_detection

__all__ = ["Calibration", "OodDetection", "auroc", "calibration", "class_aurocs", "ood_detection"]
