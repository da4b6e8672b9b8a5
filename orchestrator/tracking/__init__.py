"""MLflow, as a view of the records: it is filled from them, and can be filled again. Training never waits for it.

It may import `export`, `report`, `worker` and the folders below those, and is the only folder that imports MLflow.
"""
