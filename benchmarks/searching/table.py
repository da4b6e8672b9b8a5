"""The recorded trainings of a task, as the records that a driver would have had of them after each epoch."""

import gzip
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean, variance
from typing import Any

import numpy as np

from benchmarks.searching.tasks import METRICS, OBJECTIVE, TASKS
from orchestrator.records.trial import Trial
from orchestrator.search.cube import Cube
from search_spaces.ranges import Params, Space
from search_spaces.schema import SweepConfig
from trainables.evaluation.objective import Objective, score
from trainables.training.progress import Epoch, Restart

CURVES = Path(__file__).with_name("curves")
HELD_OUT = "held_out"  # the prefix of the metrics that no search may read
AT_HAND = 0.8  # the share of a table that one search draws on, so that no single lucky training decides a figure


@dataclass(frozen=True)
class Recording:
    """One training, as it stood after each of its epochs and rescues. The last has ended."""

    number: int
    params: Params
    moments: list[Trial]

    @property
    def whole(self) -> Trial:
        return self.moments[-1]


def held_out(trial: Trial | None, objective: Objective = OBJECTIVE) -> float:
    """The objective of its best epoch on the held-out images. No model at all counts as a guessing one."""
    guessing = dict(zip(METRICS, (0.5, 0.5, 0.5), strict=True))
    found = {name: trial.best.metrics[f"{HELD_OUT}/{name}"] for name in METRICS} if trial and trial.best else guessing
    return sum(weight * found[name.removeprefix("val/")] for name, weight in objective.items())


class Table:
    """A task's trainings, one at each of its random settings."""

    def __init__(self, task: str, objective: Objective = OBJECTIVE) -> None:
        self.task, self.objective = task, objective
        with gzip.open(CURVES / f"{task}.jsonl.gz", "rt") as file:
            self._lines = sorted(map(json.loads, file), key=lambda line: (line["number"], line["repeat"]))
        self.recordings = [self._recording(line) for line in self._lines if not line["repeat"]]
        self.whole_training = fmean(one.whole.seconds for one in self.recordings)  # the unit of compute
        self.most_trials = int(AT_HAND * len(self.recordings))

    @cached_property
    def space(self) -> Space:
        return SweepConfig.parse(TASKS[self.task] | {"name": self.task}).models["jem"].space

    @cached_property
    def places(self) -> np.ndarray:
        return Cube(self.space).places([one.params for one in self.recordings])

    @property
    def noise(self) -> float:
        """The standard deviation of the held-out objective between seeds of one setting."""
        by_setting: dict[int, list[float]] = {}
        for line in self._lines:
            by_setting.setdefault(line["number"], []).append(held_out(self._recording(line).whole, self.objective))
        return fmean(variance(scores) for scores in by_setting.values() if len(scores) > 1) ** 0.5

    def _recording(self, line: dict[str, Any]) -> Recording:
        trial, moments = Trial(model="jem", number=0, params=line["params"], state="running"), []
        for event in line["events"]:
            trial = replace(self._after(trial, event), work=event["work"], seconds=event["seconds"])
            moments.append(trial)
        epochs = [
            replace(epoch, undone=place in line["undone"], stalled=place in line["stalled"])
            for place, epoch in enumerate(trial.epochs)
        ]
        whole = replace(trial, state=line["outcome"], epochs=epochs, work=line["work"], seconds=line["seconds"])
        before_its_end = moments[:-1] if whole.state == "finished" else moments
        return Recording(line["number"], line["params"], [*before_its_end, whole])

    def _after(self, trial: Trial, event: dict[str, Any]) -> Trial:
        step = event["step"]
        if "rescue" in event:
            back_to = event["back_to"]
            restart = Restart(event["rescue"], "", step, back_to, 0, event["changes"], False, event["work"])
            epochs = [replace(epoch, undone=epoch.undone or epoch.step > back_to) for epoch in trial.epochs]
            return replace(trial, step=back_to, epochs=epochs, restarts=[*trial.restarts, restart])
        metrics = {f"val/{name}": value for name, value in zip(METRICS, event["val"], strict=True)}
        metrics |= {f"{HELD_OUT}/{name}": value for name, value in zip(METRICS, event["test"], strict=True)}
        epoch = Epoch(event["epoch"], step, event["work"], 0, metrics, score(self.objective, metrics), event["stalled"])
        return replace(trial, step=step, epochs=[*trial.epochs, epoch])


class Pool:
    """What one search may draw from a table. It meets each training at most once."""

    def __init__(self, table: Table, seed: int, taken: Iterable[Recording] = ()) -> None:
        self.table, self._cube = table, Cube(table.space)
        self._left = np.random.default_rng(seed).permutation(len(table.recordings)) < table.most_trials
        self._left[[recording.number for recording in taken]] = False

    def nearest(self, params: Params) -> Recording:
        """Takes the training whose settings lie nearest to these."""
        distances = ((self.table.places - self._cube.places([params])) ** 2).sum(axis=1)
        place = int(np.argmin(np.where(self._left, distances, np.inf)))
        self._left[place] = False
        return self.table.recordings[place]
