"""Records JEM trainings at random settings, for `benchmarks/search.py` to replay.

    python -m benchmarks.searching.record TASK COUNT FILE

Run it in a folder that has the task's data. It adds to FILE the first COUNT settings that are not there yet, so it goes
on after a break, and several copies share the work. Packed with gzip, that file is the task's table in `curves/`.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from scipy.stats import qmc

from benchmarks.searching.tasks import METRICS, TASKS
from search_spaces.loading import load_sweep
from search_spaces.ranges import Params, Space
from search_spaces.schema import ModelSearch
from trainables.data.dataset import Split, TrainingData
from trainables.data.prepare import prepare
from trainables.evaluation.evaluate import evaluate
from trainables.seeds import derive
from trainables.training.progress import Epoch
from trainables.training.trainer import Trainer

REPEATED = 48  # one setting in this many is trained with several seeds
SEEDS = 4


def random_settings(space: Space, count: int, seed: int) -> list[Params]:
    """A scrambled Sobol sequence, so that any first part of it covers the ranges evenly. All are log ranges."""
    shares = qmc.Sobol(len(space.ranges), seed=seed).random_base2(10)[:count]
    drawn = []
    for point in shares:
        spans = zip(space.ranges.items(), point, strict=True)
        values = {key: span.min * (span.max / span.min) ** share for (key, span), share in spans}
        drawn.append({key: round(value) if space.step(key) else float(f"{value:.3g}") for key, value in values.items()})
    return drawn


def training(model: ModelSearch, params: Params, seed: int, data: TrainingData, held_out: Split) -> dict[str, Any]:
    """Every epoch and rescue in the order in which they came, each with the processor time up to it."""
    settings = model.space.settings(params)
    trainer = Trainer(settings, data, seed=seed, objective=model.objective)
    events, started = [], time.process_time()
    for event in trainer.run():
        now = time.process_time()
        entry = {"seconds": round(now - started, 2), "step": event.step, "work": trainer.progress.work}
        if isinstance(event, Epoch):
            test = evaluate(settings, trainer.method.model, data.classes, held_out, "test").metrics
            entry |= {"epoch": event.number, "stalled": event.stalled}
            entry["val"] = [round(event.metrics[f"val/{name}"], 4) for name in METRICS]
            entry["test"] = [round(test[f"test/{name}"], 4) for name in METRICS]
        else:
            entry |= {"rescue": event.kind, "back_to": event.back_to, "changes": event.changes}
        events.append(entry)
        started += time.process_time() - now
    epochs = trainer.progress.epochs
    return {
        "params": params,
        "outcome": trainer.progress.outcome,
        "seconds": round(time.process_time() - started, 2),
        "work": trainer.progress.work,
        "undone": [place for place, epoch in enumerate(epochs) if epoch.undone],
        "stalled": [place for place, epoch in enumerate(epochs) if epoch.stalled],
        "events": events,
    }


def record(task: str, count: int, file: Path) -> None:
    sweep = load_sweep(TASKS[task] | {"name": task})
    model = sweep.models["jem"]
    prepared = prepare(model.data, sweep.file.ood)
    data, held_out = prepared.training(), prepared.split("test")
    file.touch()
    for number, params in enumerate(random_settings(model.space, count, derive(0, task) % 2**32)):
        try:
            with FileLock(f"{file}.{number}.lock", timeout=0):
                done = {(one["number"], one["repeat"]) for one in map(json.loads, file.read_text().splitlines())}
                for repeat in range(1 if number % REPEATED or task.endswith("pilot") else SEEDS):
                    if (number, repeat) not in done:
                        found = training(model, params, derive(0, task, number, repeat), data, held_out)
                        with file.open("a") as table:
                            print(json.dumps({"number": number, "repeat": repeat} | found), file=table)
        except Timeout:  # another copy has it
            continue


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("count", type=int)
    parser.add_argument("file", type=Path)
    torch.set_num_threads(1)
    record(**vars(parser.parse_args()))
