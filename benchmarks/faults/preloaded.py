"""What the commands would import for ten seconds each. They are forked from a process that has imported this."""

from importlib import import_module

from orchestrator.tracking.location import quiet_client

MODULES = (
    *("orchestrator.cli", "orchestrator.remote.launch", "orchestrator.store.s3", "orchestrator.terminal.live"),
    *("orchestrator.tracking.connection", "orchestrator.tracking.winners", "orchestrator.tune.cluster"),
    *("orchestrator.export.fitting", "ray.job_submission", "sklearn.datasets", "sklearn.linear_model", "torchvision"),
)

quiet_client()
for name in MODULES:
    import_module(name)
