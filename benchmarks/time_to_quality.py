"""How soon does each JEM recipe reach what the plain one reaches in the end?

    python benchmarks/time_to_quality.py pneumoniamnist.npz breastmnist.npz retina.npy

The level is the median of the baseline's last three epochs over the seeds, for validation AUROC and OOD AUROC. A run
reaches it at its first epoch that stands, has both, and has not stalled. The recipes run without the fast path, so
that their gain is their own; on a GPU they run with it as well. Each run is kept in --results.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import torch

from trainables.data.dataset import TrainingData
from trainables.data.prepare import prepare
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import Jem, Network
from trainables.settings.sources import Data, Ood
from trainables.training.progress import Epoch
from trainables.training.trainer import Trainer

GPU = torch.cuda.is_available()
BASE = Jem(network=Network(name="wrn", depth=16, width=2) if GPU else Network(), epochs=20 if GPU else 10, fast=False)
METRICS = ("val/auroc", "val/ood/auroc")
clock: Callable[[], float] = time.perf_counter if GPU else time.process_time  # so that a busy machine does not count

Run = list[dict[str, Any]]  # the epochs that stand


def train(settings: Jem, data: TrainingData, seed: int) -> Run:
    started = clock()
    trainer = Trainer(settings, data, seed=seed)
    timed = [(event, clock() - started) for event in trainer.run() if isinstance(event, Epoch)]
    return [{"seconds": at, "stalled": epoch.stalled, **epoch.metrics} for epoch, at in timed if not epoch.undone]


def reached(run: Run, level: dict[str, float]) -> float:
    good = (e["seconds"] for e in run if not e["stalled"] and all(e.get(name, 0) >= level[name] for name in level))
    return next(good, math.inf)


def last(runs: list[Run], metric: str) -> list[float]:
    return [epoch[metric] for run in runs for epoch in run[-3:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("ood", nargs="+")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=["plain", "informed-averaged", "hybrid"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path("benchmarks/results/time_to_quality"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.results.mkdir(parents=True, exist_ok=True)
    data = prepare(Data(path=arguments.data), {f"set{n}": Ood(path=p) for n, p in enumerate(arguments.ood)}).training()

    def runs(recipe: str, fast: bool) -> list[Run]:
        paths = {seed: arguments.results / f"{recipe}{'-fast' * fast}-{seed}.json" for seed in arguments.seeds}
        for seed, path in paths.items():
            if not path.exists():
                path.write_text(json.dumps(train(BASE.changed(RECIPES[recipe] | {"fast": fast}), data, seed)))
        return [json.loads(path.read_text()) for path in paths.values()]

    baseline = runs("plain", False)
    level = {metric: median(last(baseline, metric)) for metric in METRICS}
    whole = median(run[-1]["seconds"] for run in baseline)
    first = median(min(reached(run, level), run[-1]["seconds"]) for run in baseline)
    print(f"level {level}; the baseline takes {whole:.0f} s, and is first there (or ends) after {first:.0f} s")
    for recipe in arguments.recipes:
        for fast in (False, True) if GPU else (False,):
            tried = runs(recipe, fast)
            times, ood = [reached(run, level) for run in tried], last(tried, "val/ood/auroc")
            print(
                f"{recipe + ', fast' * fast:16} seconds {', '.join(f'{t:.0f}' for t in times):16}"
                f"{first / median(times):4.1f}× sooner; last epochs: AUROC {median(last(tried, 'val/auroc')):.3f}, "
                f"OOD {median(ood):.2f} ({min(ood):.2f} to {max(ood):.2f}), stalled {sum(last(tried, 'stalled'))}",
                flush=True,
            )


if __name__ == "__main__":
    main()
