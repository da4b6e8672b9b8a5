"""One model, from images to numbers. Plain PyTorch: nothing here knows of Ray, Optuna, MLflow or S3."""
