"""One model, from images to numbers. Plain PyTorch: nothing here knows of Ray, Optuna, MLflow or S3."""

import sys

from trainables.migrations import logged_models

sys.modules["trainables.serving"] = logged_models
