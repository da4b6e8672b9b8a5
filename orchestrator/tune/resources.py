"""What each job takes of the cluster, and how many such jobs fit. Imports no Ray."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from orchestrator.driver.loop import Driver
from orchestrator.records.trial import trial_id
from orchestrator.records.usage import Usage
from orchestrator.worker.protocol import Allocation, Job
from search_spaces.schema import SweepConfig
from trainables.data.dataset import Shape
from trainables.errors import InputError
from trainables.settings.cost import is_small

Needs = dict[str, float]  # of one trial: its `CPU` and `GPU` in all, and the `workers` that share them

SHARES = (0.25, 0.5, 1.0)  # of a GPU. They are few and divide each other, so that trials pack well and reuse workers
HEADROOM = 1.25  # over what was measured, since the next trial has other settings
MEASURED_TRIALS = 50  # a model's latest, by which its next is placed
CONTEXT = 2**30  # bytes that CUDA takes for each process, beside what torch counts


def needs_of(
    sweep: SweepConfig, shapes: Mapping[str, Shape], has: Mapping[str, float], may_grow: bool
) -> dict[str, Needs]:
    """What each model's trials take at first: a CPU for each worker and, if there are GPUs, one or a quarter."""
    needs = {}
    for name, model in sweep.models.items():
        asked, gpus = model.resources, model.resources.gpus
        if gpus is None and has.get("GPU") and asked.processes == 1:
            small = all(is_small(settings, shapes[name]) for settings in model.space.pairwise_settings())
            gpus = SHARES[0] if small else 1
        needs[name] = {"CPU": asked.cpus or asked.processes, "GPU": gpus or 0, "workers": asked.processes}
        for kind in ("GPU", "CPU"):
            amount, key = needs[name][kind], f"{kind.lower()}s"
            if kind == "CPU" and not asked.cpus and asked.processes > 1:
                key = "workers" if asked.workers else "gpus"
            if not may_grow and amount > has.get(kind, 0):
                raise InputError(
                    f"resources.{key} asks for {amount:g} {kind}s for each trial of {name}, but this "
                    f"machine has {has.get(kind, 0):g}. Lower it or leave it out, or set RAY_ADDRESS to a cluster."
                )
    return needs


def fitting(needs: Needs, has: Mapping[str, float]) -> int:
    """How many such trials run at once."""
    return math.floor(min(has.get(kind, 0) / needs[kind] for kind in ("CPU", "GPU") if needs[kind]))


def allocation_of(needs: Needs) -> Allocation:
    """What each of the workers has. Ray counts in ten-thousandths, and takes only whole numbers above 1."""
    workers = int(needs.get("workers", 1))
    cpus = needs["CPU"] / workers
    if workers > 1:
        cpus = math.floor(cpus) or max(math.floor(cpus * 10_000), 1) / 10_000
    return Allocation(cpus=cpus, gpus=needs["GPU"] / workers, workers=workers)


def bundles(needs: Needs) -> list[dict[str, float]]:
    """Of the job's placement group. The first is that of Tune's actor, which needs nothing if it only watches."""
    allocation = allocation_of(needs)
    bundle = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    return [bundle] if allocation.workers == 1 else [{}, *[bundle] * allocation.workers]


def measured_share(first: float, usages: Iterable[Usage]) -> float:
    """The smallest share of a GPU that holds these trials' memory and their work. `first` is the share without them."""
    memory, work = [], []
    for usage in usages:
        if usage.peak_memory and usage.gpu_memory:
            memory.append((usage.peak_memory + CONTEXT) / usage.gpu_memory)
        if usage.utilisation is not None and usage.share == 1:  # on a shared GPU, it counts the neighbours' work too
            work.append(usage.utilisation)
    needed = HEADROOM * max(memory + work, default=0)
    # Ray fills one GPU before it takes the next. Trials that each keep one busy would only slow each other down.
    least = SHARES[0] if work else first
    return next((share for share in SHARES if share >= max(needed, least)), SHARES[-1])


@dataclass(frozen=True)
class Placement:
    """What a running sweep's jobs take, now that its trials have been measured."""

    driver: Driver
    first: Mapping[str, Needs]  # of each model, from `needs_of`

    def of_model(self, name: str) -> Needs:
        needs = self.first[name]
        if not needs["GPU"] or self.driver.sweep.models[name].resources.gpus is not None:
            return dict(needs)
        latest = islice(reversed(self.driver.scheduler.searches[name].trials.values()), MEASURED_TRIALS)
        usages = (trial.usage for trial in latest if trial.epochs)  # memory peaks only with the first validation
        return needs | {"GPU": measured_share(needs["GPU"], usages)}

    def of_job(self, job: Job) -> Needs:
        """Only training takes several workers. A trial's repeats and folds get the room that it was given."""
        task, needs = job.task, self.of_model(job.task.model)
        if task.kind != "train":
            allocation = allocation_of(needs)
            needs = {"CPU": allocation.cpus, "GPU": allocation.gpus, "workers": 1}
        if task.kind != "baselines" and needs["GPU"]:
            trials = (self.driver.trials[name] for name in (task.trial, trial_id(task.model, task.number)))
            needs["GPU"] = max(needs["GPU"], *(trial.memory_grant.share for trial in trials))
        return needs
