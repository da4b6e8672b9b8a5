"""MLflow, as a view of the records: it is filled from them, and can be filled again. Training never waits for it."""
