"""Tune's hooks, each of which only asks the driver."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray.tune import Callback, Stopper
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from orchestrator.driver.loop import Driver
from orchestrator.search.scheduler import WorkItem
from orchestrator.tune import internals
from orchestrator.tune.actor import FAREWELL
from orchestrator.tune.resources import Placement
from orchestrator.worker.protocol import JobUpdate

IDLE_ROUND = 0.5  # seconds for which Tune waits for a worker, before the driver looks at its orders and clocks again


class Unpickled:
    """A hook that pickles as empty. Tune runs the original, and pickles it only into snapshots that nothing reads."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class DriverSearcher(Unpickled, Searcher):
    """Gives Tune the driver's next job whenever a slot is free."""

    def __init__(self, placement: Placement, slots: Callable[[], int]) -> None:
        super().__init__()
        self.driver, self.placement, self.slots = placement.driver, placement, slots

    def suggest(self, trial_id: str) -> Any:
        """A job is proposed only when it can soon run, so that it is guided by as many results as possible."""
        driver = self.driver
        job = driver.guarded(driver.next_job) if len(driver.busy) < self.slots() else None
        if job:
            return {"job": job, "needs": self.placement.of_job(job)}
        return None if driver.busy and not driver.stopping else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class DriverScheduler(Unpickled, FIFOScheduler):
    """Hands a job's updates to the driver, and stops the job when the driver says so."""

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self.driver = driver

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        internals.wait_for_events(tune_controller, IDLE_ROUND)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self.driver.guarded(self.driver.on_update, trial.config["job"], result["update"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        internals.unstage(tune_controller, trial)


class DriverCallback(Unpickled, Callback, Stopper):
    """Tells the driver when jobs start, end or die, kills workers that have hung, and ends Tune's run."""

    def __init__(self, driver: Driver, waiting_for: Callable[[Mapping[str, float]], str] | None) -> None:
        """`waiting_for` says why no job can start. A private Ray has none, since its jobs always fit."""
        self.driver, self.waiting_for = driver, waiting_for
        self.running: dict[WorkItem, Trial] = {}
        self._farewells: dict[Trial, JobUpdate] = {}  # from workers that are leaving
        self._resetting_since: dict[Trial, float] = {}  # for jobs that have been given a used worker

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.running[trial.config["job"].task] = trial
        self.driver.guarded(self.driver.started, trial.config["job"])

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        if FAREWELL in result:
            self._farewells[trial] = result[FAREWELL]
        if result["update"].done:  # Tune shows its scheduler every update but the last
            self.driver.guarded(self.driver.on_update, trial.config["job"], result["update"])

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        update = self._farewells.pop(trial, JobUpdate(done=True, error="its worker died"))
        self.driver.guarded(self.driver.on_update, trial.config["job"], update)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        driver = self.driver
        driver.guarded(driver.tick)
        self.running = {task: trial for task, trial in self.running.items() if task in driver.busy}
        internals.forget_ended(trials)
        for trial in (*(self.running[task] for task in driver.silent()), *self._never_started(trials)):
            actor = internals.actor_of(trial)
            if actor:
                ray.kill(actor)  # which Tune then reports as an error
        if self.running:
            driver.state.stalls.running()
        elif driver.busy and (waiting_for := self.waiting_for):
            waiting = next((trial for trial in trials if trial.status == Trial.PENDING), trials[-1])
            driver.state.stalls.waiting(lambda: waiting_for(waiting.config["needs"]))

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False  # `DriverScheduler` stops single jobs

    def stop_all(self) -> bool:
        """A stopping sweep ends once its running jobs have saved their work. Waiting jobs never start."""
        return self.driver.stopping and not self.running.keys() & self.driver.busy

    def _never_started(self, trials: list[Trial]) -> list[Trial]:
        """The jobs that were given a worker which had hung since its last job. The driver has not heard of it."""
        now, patience = time.monotonic(), self.driver.sweep.file.timeouts.worker
        resetting = [trial for trial in trials if trial.status == Trial.PENDING and internals.actor_of(trial)]
        self._resetting_since = {trial: self._resetting_since.get(trial, now) for trial in resetting}
        return [trial for trial, since in self._resetting_since.items() if now - since > patience]
