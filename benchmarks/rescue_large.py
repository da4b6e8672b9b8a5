"""Does the guard still work on large images? Three JEMs train on the same data:

    unguarded   settings that diverge, with the guard off
    rescued     the same settings and seed, with the guard on
    healthy     calm settings, with the guard on, which must raise no alarm

    python benchmarks/rescue_large.py DATA                                    # 128 px, a few minutes on one core
    python benchmarks/rescue_large.py DATA healthy --size 224 --network wrn-52-2 --steps 5000    # for a GPU

DATA is whatever `data.path` takes.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import torch

from trainables.methods.jem.recipes import PLAIN

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it runs in a clone, with nothing installed

from benchmarks.rescue import Recorder
from trainables.data.dataset import TrainingData
from trainables.data.prepare import prepare
from trainables.methods.jem.recipes import RECIPES
from trainables.settings import Jem, Network
from trainables.settings.sources import Data
from trainables.training.trainer import Trainer

EPOCH_STEPS = 100
SMALL = {"sgld.steps": 5, "sgld.chains": 8, "sgld.buffer": 64}
DIVERGING = Jem(batch_size=16, lr=1e-3, epoch_steps=EPOCH_STEPS).changed(PLAIN | SMALL)
ARMS = {
    "unguarded": DIVERGING.changed({"guard.enabled": False}),
    "rescued": DIVERGING,
    "healthy": DIVERGING.changed(RECIPES["informed"] | SMALL | {"lr": 1e-4}),
}


def train(settings: Jem, data: TrainingData) -> dict[str, Any]:
    trainer, recorder, started = Trainer(settings, data), Recorder(), time.process_time()
    progress = trainer.progress
    if not settings.guard.enabled:
        progress.watch = recorder
    for event in trainer.run():
        metrics = getattr(event, "metrics", None)
        print(
            {name: round(metrics[name], 3) for name in metrics if "sampler" in name} if metrics else event, flush=True
        )
    last = progress.epochs[-1].metrics if progress.epochs else {}
    return {
        "outcome": progress.outcome,
        "gap_passed_100_at": recorder.ran_away_at,
        "steps": progress.step,
        "steps_taken": progress.work,
        "restarts": [str(restart) for restart in progress.restarts],
        "stalled": progress.watch.lost(50),
        "last_epoch": {name: value for name, value in last.items() if name.startswith(("sampler/", "val/auroc"))},
        "processor_seconds": round(time.process_time() - started),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("arms", nargs="*", metavar="ARM", help=", ".join(ARMS))
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--network", default="convnet")
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    if set(arguments.arms) - set(ARMS):
        parser.error(f"the arms are {', '.join(ARMS)}")
    torch.set_num_threads(1)
    data = prepare(Data(path=arguments.data, size=arguments.size)).training()
    network = Network(**Network.long_form(arguments.network))
    changes = {"network": network, "epochs": math.ceil(arguments.steps / EPOCH_STEPS)}
    for arm in arguments.arms or ARMS:
        print(arm, json.dumps(train(ARMS[arm].changed(changes), data), indent=2, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()
