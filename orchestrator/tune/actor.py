"""The Ray actor. It is reused from job to job, and imports torch only once it has one."""

from collections.abc import Generator
from typing import Any

from ray import tune

from orchestrator.inputs.loading import Inputs
from orchestrator.tune.process import CapturedOutput, LocalSetup
from orchestrator.tune.ranks import team_updates
from orchestrator.tune.resources import allocation_of, bundles
from orchestrator.worker.protocol import JobUpdate


class Worker(tune.Trainable):
    """Runs one job at a time. Each of Tune's steps returns the job's next update."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory(bundles(config["needs"])) if "needs" in config else None

    def setup(self, config: dict[str, Any], inputs: Inputs, local: LocalSetup | None) -> None:  # type: ignore[override]
        if local:
            local.apply()
        self.inputs, self.local, self.output = inputs, local, CapturedOutput()
        self.updates: Generator[JobUpdate] | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        """Ends the job, and with it a pruned trial's uploads, threads and ranks."""
        if self.updates:
            self.updates.close()
        self.updates = None

    def step(self) -> dict[str, Any]:
        self.updates = self.updates or self._begin()
        update = self.output.added_to(next(self.updates))
        return {"update": update, "done": update.done}

    def _begin(self) -> Generator[JobUpdate]:
        """Starts the job. An error in `setup` would instead fail whichever job next met this actor."""
        job, allocation = self.config["job"], allocation_of(self.config["needs"])
        if allocation.workers > 1:
            return team_updates(job, self.inputs, allocation, self.local)
        from orchestrator.worker.train import work

        return work(job, self.inputs, allocation)
