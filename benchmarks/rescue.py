"""How many diverging JEM runs does each remedy save, and at what cost?

    python benchmarks/rescue.py pneumoniamnist.npz choose    # compares ladders, on one set of seeds
    python benchmarks/rescue.py pneumoniamnist.npz report    # compares the default with the known remedies, on another
    python benchmarks/rescue.py pneumoniamnist.npz lasting   # does a cure hold for 5,000 steps at 28 px?

Every run's result is kept in --results, so the benchmark goes on after a break, and several copies share the work.
Unguarded runs also leave their traces there, for `benchmarks/guard.py`.
"""

import argparse
import csv
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from trainables.data.dataset import TrainingData
from trainables.data.prepare import prepare
from trainables.methods.health import SamplerHealth
from trainables.methods.jem.recipes import PLAIN
from trainables.settings import Guard, Jem, Network, Remedy
from trainables.settings.sources import Data
from trainables.training.divergence import Alarm, DivergenceMonitor
from trainables.training.progress import Restart
from trainables.training.trainer import Trainer

BUDGET = 4  # a run is ended at this many times its undisturbed compute
THESIS = Remedy(lr_factor=0.5, steps_factor=1.5)
SLOPE = Remedy(slope_penalty=1.0)
UNGUARDED = {"guard.enabled": False}
ARMS: dict[str, dict[str, dict[str, Any]]] = {
    "choose": {
        "slope penalty, then the thesis's": {"guard.ladder": (SLOPE, THESIS, THESIS, THESIS)},
        "half the step size, then slope penalty": {
            "guard.ladder": (Remedy(step_size_factor=0.5), SLOPE, THESIS, THESIS)
        },
        "slope penalty with half the rate": {
            "guard.ladder": (Remedy(slope_penalty=1.0, lr_factor=0.5), THESIS, THESIS, THESIS)
        },
        "slope penalty from the start": {"slope_penalty": 1.0},
    },
    "report": {
        "no guard": UNGUARDED,
        "energy penalty": UNGUARDED | {"energy_penalty": 0.1, "sgld.clamp": True},
        "the thesis's remedy": {"guard.ladder": (THESIS,) * 6},
        "jemsweep": {},
    },
}
FIRST_SEED = {"choose": 0, "report": 1000, "lasting": 2000}
WANTED = {"choose": {"convnet": 7, "wrn": 3}, "report": {"convnet": 13, "wrn": 7}}  # diverging settings

Result = dict[str, Any]


def drawn(network: str, seed: int, most_steps: int) -> Jem:
    random = np.random.default_rng([seed, len(network)])

    def between(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    steps = round(between(5, most_steps))
    sgld = {"steps": steps, "step_size": between(0.5, 4), "noise": between(0.003, 0.03), "chains": 16, "buffer": 500}
    settings = Jem(network=Network(name=network), epochs=5, batch_size=32, lr=between(1e-3, 3e-3), fast=False)
    return settings.changed(PLAIN | {f"sgld.{key}": value for key, value in sgld.items()})


def passes(settings: Jem) -> int:
    """Network passes in one step: 2 for each SGLD move, and for the update 3 an image, or 6 with the slope penalty."""
    update = (settings.batch_size + settings.chains) * (6 if settings.slope_penalty else 3)
    return 2 * settings.chains * settings.sgld.steps + update


@dataclass
class Recorder(DivergenceMonitor):
    """Keeps an unguarded run's signals, and judges it by a rule that owes nothing to the monitor."""

    rows: list[dict[str, float]] = field(default_factory=list)
    ran_away_at: int | None = None

    def see(self, step: int, signals: Mapping[str, float], health: SamplerHealth | None = None) -> Alarm | None:
        self.rows.append({"step": step, **signals})
        if not signals["logp_data"] - signals["logp_samples"] <= 100:
            self.ran_away_at = self.ran_away_at or step
        return super().see(step, signals, health)


@dataclass
class Bench:
    """Trains runs on one data set, and keeps each result in a folder."""

    data: TrainingData
    folder: Path

    def run(self, name: str, work: Callable[[], Result], wait: bool = True) -> Result | None:
        """The stored result, made first if need be. Without `wait`, None if another copy is making it."""
        path = self.folder / f"{name}.json"
        try:
            with FileLock(path.with_suffix(".lock"), timeout=-1 if wait else 0):
                if not path.exists():
                    path.write_text(json.dumps(work()))
                    print(name, path.read_text(), flush=True)
        except Timeout:
            return None
        return json.loads(path.read_text())

    def arm(self, base: Jem, seed: int, changes: Mapping[str, Any], label: str, wait: bool = True) -> Result | None:
        name = f"{base.network.name}-{self.data.train.shape[1]}px-{seed}-{label}"
        return self.run(
            name, lambda: self.train(Trainer(base.changed(changes), self.data, seed=seed), base, name), wait
        )

    def train(self, trainer: Trainer, base: Jem, name: str) -> Result:
        progress, recorder, started = trainer.progress, Recorder(), time.process_time()
        if not trainer.settings.guard.enabled:
            progress.watch = recorder
        undisturbed = passes(base) * base.epochs * trainer.epoch_steps
        spent, counted, rate = 0.0, progress.work, passes(trainer.settings)

        def compute() -> float:
            return (spent + (progress.work - counted) * rate) / undisturbed

        def over() -> bool:
            return compute() > BUDGET or progress.step >= (recorder.ran_away_at or math.inf) + 10

        for event in trainer.run(over):
            if isinstance(event, Restart):
                spent, counted, rate = compute() * undisturbed, progress.work, passes(trainer.settings)
        if recorder.rows:
            with (self.folder / f"{name}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, recorder.rows[0])
                writer.writeheader()
                writer.writerows(recorder.rows)
        return {
            "ran_away_at": recorder.ran_away_at,
            "finished": progress.outcome == "finished" and not recorder.ran_away_at,
            "stalled": progress.watch.lost(50),
            "auroc": trainer.best and trainer.best.metrics["val/auroc"],
            "compute": compute(),
            "seconds": time.process_time() - started,
            "restarts": [str(restart) for restart in progress.restarts],
        }

    def screen(self, network: str, first_seed: int, most_steps: int = 20) -> Iterator[tuple[Jem, int, float | None]]:
        """Random settings, run unguarded, with their seed and AUROC. That is None if they diverged."""
        for seed in count(first_seed):
            base = drawn(network, seed, most_steps)
            result = self.arm(base, seed, UNGUARDED, "no-guard")
            assert result
            yield base, seed, None if result["ran_away_at"] or result["stalled"] else result["auroc"]


def compare(bench: Bench, stage: str) -> None:
    cases, level = [], {}
    for network, wanted in WANTED[stage].items():
        diverged, healthy = [], []
        for base, seed, auroc in bench.screen(network, FIRST_SEED[stage]):
            if auroc is None:
                diverged.append((base, seed))
            else:
                healthy.append(auroc)
            if len(diverged) >= wanted and len(healthy) >= 2:
                break
        print(f"{network}: {len(diverged)} diverged, {len(healthy)} stayed healthy with AUROC {median(healthy):.3f}")
        cases += diverged[:wanted]
        level[network] = median(healthy) - 0.03
    for arm, changes in ARMS[stage].items():
        label = "-".join(arm.replace("'", "").replace(",", "").split())
        for base, seed in cases:
            bench.arm(base, seed, changes, label, wait=False)
        results = [(base.network.name, bench.arm(base, seed, changes, label) or {}) for base, seed in cases]
        usable = sum(r["finished"] and not r["stalled"] and r["auroc"] >= level[network] for network, r in results)
        aurocs = [r["auroc"] for _, r in results if r["finished"]]
        print(
            f"{arm:40} usable {usable} of {len(cases)}, compute {fmean(r['compute'] for _, r in results):.2f}×, "
            f"median AUROC of those that finished {median(aurocs or [math.nan]):.3f}"
        )


def lasting(bench: Bench) -> None:
    """Three settings that diverge within 735 steps go on, guarded, to 5,145. Then the remedy is taken away."""
    screened = bench.screen("convnet", FIRST_SEED["lasting"], most_steps=8)
    for short, seed in islice(((base, seed) for base, seed, auroc in screened if auroc is None), 3):
        base = short.changed({"epochs": 35})

        def cure_then_ease(base: Jem = base, seed: int = seed) -> Result:
            trainer = Trainer(base, bench.data, seed=seed)
            cured = bench.train(trainer, base, "")
            progress = deepcopy(trainer.progress)
            progress.restarts, progress.anchors, progress.outcome = [], [], None
            without = base.changed({"epochs": 42, "guard": Guard(enabled=False)})
            eased = Trainer(without, bench.data, seed=seed, checkpoint=(trainer.method.state(), progress))
            return {"cured": cured, "eased": bench.train(eased, base, f"eased-{seed}")}

        print(seed, bench.run(f"lasting-{seed}", cure_then_ease, wait=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="PneumoniaMNIST, or any other labelled set of about its size")
    parser.add_argument("stage", choices=FIRST_SEED)
    parser.add_argument("--results", type=Path, default=Path("benchmarks/results/rescue"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.results.mkdir(parents=True, exist_ok=True)
    size = 28 if arguments.stage == "lasting" else 12
    bench = Bench(prepare(Data(path=arguments.data, size=size)).training(), arguments.results)
    if arguments.stage == "lasting":
        lasting(bench)
    else:
        compare(bench, arguments.stage)


if __name__ == "__main__":
    main()
