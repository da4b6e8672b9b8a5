"""The Ray actor. It is reused from job to job, and imports torch only once it has one."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import Any

from ray import tune

from orchestrator.jobs import ModelData, Report


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config["needs"]]) if "needs" in config else None

    def setup(self, config: dict[str, Any], data: Mapping[str, ModelData], home: str | None) -> None:  # type: ignore[override]
        if home:  # a private Ray has a scratch home, but ~/.aws and the caches of weights are in the real one
            os.environ["HOME"] = home
        self.data = data
        self.reports: Iterator[Report] | None = None
        self.warnings = BufferingHandler(capacity=1000)
        self.warnings.setLevel(logging.WARNING)
        for package in ("trainables", "orchestrator"):
            logging.getLogger(package).addHandler(self.warnings)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.reports = None
        return True

    def step(self) -> dict[str, Any]:
        self.reports = self.reports or self._begin()
        report = replace(next(self.reports), notes=[record.getMessage() for record in self.warnings.buffer])
        self.warnings.flush()
        return {"report": report, "done": report.done}

    def _begin(self) -> Iterator[Report]:
        """Here and not in `setup`, where an error would fail whichever job next met this actor."""
        import torch

        from orchestrator.work import reports

        job, needs = self.config["job"], self.config["needs"]
        torch.set_num_threads(max(1, int(needs["CPU"])))
        on_gpu = needs["GPU"] > 0 and torch.cuda.is_available()
        if on_gpu:
            torch.backends.cudnn.benchmark = True
            torch.cuda.empty_cache()  # what the last job left, which others on this card may need
        elif needs["GPU"]:
            logging.getLogger(__name__).warning("Ray gave it a GPU that PyTorch cannot use, so it runs on the CPU.")
        return reports(job, self.data[job.task.model], torch.device("cuda" if on_gpu else "cpu"))
