"""What does the sweep around the trials cost?

    python benchmarks/sweep_overhead.py          # the same trials as a bare loop, under stock Tune, and under jemsweep
    python benchmarks/sweep_overhead.py scale    # the driver's time and memory at 100 and at 1,000 tiny trials

A trial is sized to take ten seconds here. Each arm runs one on every core, and is timed from the moment that all cores
have ended an epoch until the first has nothing left to do. So start-up and the tail are left out, but not what happens
between trials. The arms take turns for several rounds, since a machine's speed drifts, and the ratio is the median.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from orchestrator.privacy import at_home, scratch_home, stay_private
from orchestrator.records.storage import Records
from orchestrator.store import open_store

CORES = os.cpu_count() or 1
NOISE = {"min": 0.005, "max": 0.02}  # a range that leaves the work as it is
JEM = {"method": "jem", "epochs": 10, "sgld": {"steps": 20, "buffer": 500, "noise": NOISE}}
TRIAL_SECONDS = 10
TINY = {"method": "classifier", "network": "mlp", "epochs": 1, "epoch_steps": 1, "lr": {"min": 1e-4, "max": 1e-2}}

Model = dict[str, Any]
Times = list[list[float]]  # for each trial, when each of its epochs ended


class NoCheckpointer:
    """Stores nothing, so that a bare trial does nothing but train."""

    def save(self, *_: object) -> None:
        pass

    load = show = save


@cache
def digits() -> Any:
    from trainables.data.prepare import prepare
    from trainables.settings.sources import DIGITS, Data

    return prepare(Data(path=DIGITS)).training()


def trainer(model: Model, noise: float) -> Any:
    import torch

    from trainables.settings.parsing import parse_training
    from trainables.training.trainer import Trainer

    torch.set_num_threads(1)
    settings = parse_training(model | {"sgld": model["sgld"] | {"noise": noise}})
    return Trainer(settings, digits(), device=torch.device("cpu"), checkpointer=NoCheckpointer())


def bare_trial(model: Model) -> list[float]:
    return [epoch.time for epoch in trainer(model, 0.01).run()]


def bare(model: Model, trials: int, folder: Path) -> Times:
    with ProcessPoolExecutor(CORES) as pool:
        return list(pool.map(bare_trial, [model] * trials))


def stock(model: Model, trials: int, folder: Path) -> Times:
    stay_private(open_store(str(folder)))
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    def trial(config: dict[str, float]) -> None:
        import torch

        sys.path.append(str(Path(__file__).parent))
        from sweep_overhead import trainer

        training = trainer(model, config["noise"])
        for epoch in training.run():
            with TemporaryDirectory() as saved:
                torch.save(training.method.state(), Path(saved, "state.pt"))
                tune.report(epoch.metrics | {"ended": epoch.time}, checkpoint=tune.Checkpoint.from_directory(saved))

    with scratch_home() as home, at_home(home):
        ray.init("local", include_dashboard=False, log_to_driver=False)
        tracking = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="stock")
        results = tune.Tuner(
            trial,
            param_space={"noise": tune.uniform(NOISE["min"], NOISE["max"])},
            tune_config=tune.TuneConfig("max", "val/auroc", OptunaSearch(), num_samples=trials, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=str(folder), callbacks=[tracking], verbose=0),
        ).fit()
        ray.shutdown()
    return [list(result.metrics_dataframe["ended"]) for result in results]


def start_jemsweep(model: Model, trials: int, folder: Path) -> "subprocess.Popen[bytes]":
    sweep = {"data": "builtin:digits", "models": {"m": model}, "search": {"trials": trials, "halving": False}}
    (folder / "bench.yaml").write_text(json.dumps(sweep | {"resources": {"gpus": 0}}))
    command = [sys.executable, "-m", "orchestrator", "run", "bench.yaml"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def jemsweep(model: Model, trials: int, folder: Path) -> Times:
    start_jemsweep(model, trials, folder).communicate()
    stored = Records(open_store(str(folder / "sweeps")), "bench").read_trials()
    return [[epoch.time for epoch in trial.epochs] for trial in stored.values()]


ARMS = {"bare": bare, "jemsweep": jemsweep, "stock": stock}


def seconds_a_trial(times: Times) -> float:
    begin, end = sorted(epochs[0] for epochs in times)[CORES - 1], sorted(epochs[-1] for epochs in times)[-CORES]
    ended = sum(begin < moment <= end for epochs in times for moment in epochs)
    return (end - begin) * CORES * len(times[0]) / ended


def timed(arm: Callable[[Model, int, Path], Times], model: Model, trials: int) -> dict[str, float]:
    with TemporaryDirectory() as folder, chdir(folder):  # where stock MLflow leaves its artifacts
        began, times = time.time(), arm(model, trials, Path(folder))
    return {"seconds_a_trial": seconds_a_trial(times), "whole_seconds": time.time() - began}


def sized() -> Model:
    """A model whose trial takes ten seconds here."""
    steps = 10
    for _ in range(3):  # one try falls short, since validation does not grow with the steps
        steps = round(steps * TRIAL_SECONDS / seconds_a_trial(bare(JEM | {"epoch_steps": steps}, CORES, Path())))
    return JEM | {"epoch_steps": steps}


def overhead(trials: int, rounds: int, arms: list[str]) -> dict[str, Any]:
    model = sized()
    measured = [{name: timed(ARMS[name], model, trials) for name in ("bare", *arms)} for _ in range(rounds)]
    found: dict[str, Any] = {}
    for name, figures in measured[0].items():
        ratios = [one[name]["seconds_a_trial"] / one["bare"]["seconds_a_trial"] for one in measured]
        medians = {figure: median(one[name][figure] for one in measured) for figure in figures}
        found[name] = medians | {"ratio": median(ratios), "ratios": ratios}
    return found


def scale(trials: int) -> dict[str, float]:
    """The driver's processor time, MLflow's thread included, from the end of the 20th trial to that of the last."""
    with TemporaryDirectory() as folder:
        process = start_jemsweep(TINY, trials, Path(folder))
        driver, used, memory = psutil.Process(process.pid), [], 0
        for line in process.stderr or ():
            if b": finished" in line:
                used.append(sum(driver.cpu_times()[:2]))
                memory = max(memory, driver.memory_info().rss)
        process.wait()
        return {
            "driver_ms_a_trial": 1000 * (used[-1] - used[19]) / (len(used) - 20),
            "driver_mb": memory / 1e6,
            "status_seconds": command_seconds(folder, "status", "bench"),
            "check_seconds": command_seconds(folder, "check", "demo"),
            "help_seconds": command_seconds(folder, "--help"),
        }


def command_seconds(folder: str, *words: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "orchestrator", *words], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", nargs="?", choices=["overhead", "scale"], default="overhead")
    parser.add_argument("--trials", type=int, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--arms", nargs="+", choices=["jemsweep", "stock"], default=["jemsweep", "stock"])
    arguments = parser.parse_args()
    if arguments.stage == "overhead":
        count = arguments.trials[0] if arguments.trials else 6 * CORES
        print(json.dumps(overhead(count, arguments.rounds, arguments.arms), indent=2))
    else:
        print(json.dumps({trials: scale(trials) for trials in arguments.trials or (100, 1000)}, indent=2))
