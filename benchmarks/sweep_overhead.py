"""What does the sweep around the trials cost?

    python benchmarks/sweep_overhead.py          # processor time under jemsweep, over that of a bare loop
    python benchmarks/sweep_overhead.py stock    # the same under stock Ray Tune
    python benchmarks/sweep_overhead.py scale    # the driver's time and memory at 100 and at 1,000 tiny trials

A trial is sized to take ten seconds here, and one runs on every core. The bare loop trains and validates, and stores
nothing. A machine's speed drifts, so the two take turns of two seconds, and the other's processes are suspended.

All processes count, with all their threads and their time in the kernel: the workers, the driver and Ray's own. The
ratio is taken from the end of each core's first trial until a core has nothing left to do, so it includes what happens
between trials. What the sweep takes before and after that, beyond its epochs, is given apart as starting and ending.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from orchestrator.privacy import at_home, scratch_home, stay_private
from orchestrator.records.storage import Records
from orchestrator.store import open_store

CORES = os.cpu_count() or 1
NOISE = {"min": 0.005, "max": 0.02}  # a range that leaves the work as it is
EPOCHS = 10
JEM = {"method": "jem", "epochs": EPOCHS, "sgld": {"steps": 20, "buffer": 500, "noise": NOISE}}
TRIAL_SECONDS = 10
TURN = 2.0  # seconds
TARGET = 1.05
PARTS = ("workers", "driver", "ray")
TINY = {"method": "classifier", "network": "mlp", "epochs": 1, "epoch_steps": 1, "lr": {"min": 1e-4, "max": 1e-2}}

Model = dict[str, Any]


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


def note_epoch(folder: Path) -> None:
    with (folder / "epochs.txt").open("a") as file:
        print(time.time(), file=file)


def noted_epochs(folder: Path) -> list[float]:
    return [float(line) for line in (folder / "epochs.txt").read_text().split()]


def stored_epochs(folder: Path) -> list[float]:
    trials = Records(open_store(str(folder / "sweeps")), "bench").read_trials()
    return [epoch.time for trial in trials.values() for epoch in trial.epochs]


def bare(model: Model, folder: Path) -> None:
    while True:
        for _ in trainer(model, 0.01).run():
            note_epoch(folder)


def stock(model: Model, trials: int, folder: Path) -> None:
    os.chdir(folder)  # where MLflow leaves its artifacts
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # or a banner would come before the JSON
    stay_private(open_store(str(folder)))
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    benchmarks = str(Path(__file__).parent)

    def trial(config: dict[str, float]) -> None:
        import torch

        sys.path.append(benchmarks)
        from sweep_overhead import note_epoch, trainer

        training = trainer(model, config["noise"])
        for epoch in training.run():
            note_epoch(folder)
            with TemporaryDirectory() as saved:
                torch.save(training.method.state(), Path(saved, "state.pt"))
                tune.report(epoch.metrics, checkpoint=tune.Checkpoint.from_directory(saved))

    with scratch_home() as home, at_home(home):
        ray.init("local", include_dashboard=False, log_to_driver=False)
        tracking = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="stock")
        tune.Tuner(
            trial,
            param_space={"noise": tune.uniform(NOISE["min"], NOISE["max"])},
            tune_config=tune.TuneConfig("max", "val/auroc", OptunaSearch(), num_samples=trials, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=str(folder), callbacks=[tracking], verbose=0),
        ).fit()
        ray.shutdown()


def start_jemsweep(model: Model, trials: int, folder: Path, stderr: int) -> psutil.Popen:
    sweep = {"data": "builtin:digits", "models": {"m": model}, "search": {"trials": trials, "halving": False}}
    (folder / "bench.yaml").write_text(json.dumps(sweep | {"resources": {"gpus": 0}}))
    command = [sys.executable, "-m", "orchestrator", "run", "bench.yaml"]
    return psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=stderr)


def started(function: Callable[..., None], *arguments: object) -> psutil.Process:
    process = get_context("spawn").Process(target=function, args=arguments)
    process.start()
    return psutil.Process(process.pid)


class Arm:
    """Some processes with all that they start, and the processor time that those have taken."""

    def __init__(self, roots: list[psutil.Process], epochs: Callable[[], list[float]]) -> None:
        self.roots, self.epochs = roots, epochs  # `epochs` gives the moments at which they ended
        self.taken: dict[psutil.Process, tuple[str, float]] = {}  # each one's part and seconds, as last seen
        self.readings: list[list[float]] = []  # a moment, and each part's seconds until then

    @property
    def runs(self) -> bool:
        return all(root.status() != psutil.STATUS_ZOMBIE for root in self.roots)

    def each(self, action: Callable[[psutil.Process], object]) -> None:
        for root in self.roots:
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    action(process)

    def read(self) -> None:
        self.each(self._read_one)
        parts = [sum(seconds for own, seconds in self.taken.values() if own == part) for part in PARTS]
        self.readings.append([time.time(), *parts])

    def take_turn(self) -> None:
        self.read()
        self.each(psutil.Process.resume)
        time.sleep(TURN)
        self.each(psutil.Process.suspend)
        self.read()

    def seconds_until(self, moments: list[float]) -> np.ndarray:
        """A row for each moment, and a column for each part."""
        read_at, *parts = np.transpose(self.readings)
        return np.transpose([np.interp(moments, read_at, part) for part in parts])

    def seconds_an_epoch(self, begin: float, end: float) -> np.ndarray:
        """Of each part. The slope of a line is not thrown by the epochs that are half done at either end."""
        moments = sorted(moment for moment in self.epochs() if begin <= moment <= end)
        return np.polyfit(range(len(moments)), self.seconds_until(moments), 1)[0]

    def _read_one(self, process: psutil.Process) -> None:
        part = "driver" if process in self.roots else "workers" if process.name().startswith("ray::") else "ray"
        self.taken[process] = part, sum(process.cpu_times()[:2])


def sized(seconds: float) -> Model:
    """A model whose trial takes that much processor time here."""
    steps = 5
    for _ in range(3):  # one try falls short, since validation does not grow with the steps
        ends = [time.process_time() for _ in trainer(JEM | {"epochs": 3, "epoch_steps": steps}, 0.01).run()]
        steps = max(1, round(steps * seconds / EPOCHS / np.diff(ends).mean()))
    return JEM | {"epoch_steps": steps}


def run_in_turns(sweep: Arm, loop: Arm, trials: int) -> tuple[float, float]:
    """Runs the sweep to its end. Returns the moments between which every core was at its later trials."""
    first, last = CORES * EPOCHS, (trials - CORES // 2) * EPOCHS - CORES  # counts of ended epochs
    try:
        while loop.runs and len(loop.epochs()) < 2 * CORES:
            sweep.take_turn()
            loop.take_turn()
        while sweep.runs:
            if not loop.runs:
                sys.exit("The bare loop has failed.")
            sweep.take_turn()
            if first - 2 * CORES <= len(sweep.epochs()) < last:
                loop.take_turn()
    finally:
        for arm in (sweep, loop):
            arm.each(psutil.Process.kill)
    moments = sorted(sweep.epochs())
    if len(moments) != trials * EPOCHS:  # it has failed, or a rescue has changed the work
        sys.exit(f"The sweep ran {len(moments)} epochs, and not {trials * EPOCHS}.")
    return moments[first], moments[last]


def overhead(use_stock: bool, trials: int, seconds: float) -> dict[str, Any]:
    model = sized(seconds)
    with TemporaryDirectory() as one, TemporaryDirectory() as other:
        here, there = Path(one), Path(other)
        for folder in (here, there):
            (folder / "epochs.txt").touch()
        loop = Arm([started(bare, model, there) for _ in range(CORES)], lambda: noted_epochs(there))
        if use_stock:
            sweep = Arm([started(stock, model, trials, here)], lambda: noted_epochs(here))
        else:
            sweep = Arm([start_jemsweep(model, trials, here, subprocess.DEVNULL)], lambda: stored_epochs(here))
        begin, end = run_in_turns(sweep, loop, trials)
        parts, alone = sweep.seconds_an_epoch(begin, end), loop.seconds_an_epoch(begin, end).sum()
        moments = sorted(sweep.epochs())
    before, until_end, whole = sweep.seconds_until([begin, end, time.time()]).sum(axis=1)
    return {
        "ratio": parts.sum() / alone,
        "target": TARGET,
        "parts": dict(zip(PARTS, parts / alone, strict=True)),
        "bare_seconds_a_trial": alone * EPOCHS,
        "starting_seconds": before - parts.sum() * (moments.index(begin) + 1),
        "ending_seconds": whole - until_end - parts.sum() * (len(moments) - moments.index(end) - 1),
        "trials": trials,
        "cores": CORES,
    }


def in_words(found: dict[str, Any]) -> str:
    parts = ", ".join(f"{part} {share:.3f}" for part, share in found["parts"].items())
    return (
        f"A trial of {found['bare_seconds_a_trial']:.1f} s takes {found['ratio']:.3f} times the bare loop's processor "
        f"time ({parts}). The target is {TARGET}.\n"
        f"Starting takes {found['starting_seconds']:.0f} s more, and ending {found['ending_seconds']:.0f} s."
    )


def scale(trials: int) -> dict[str, float]:
    """The driver's processor time, MLflow's thread included, from the end of the 20th trial to that of the last."""
    with TemporaryDirectory() as folder:
        driver, used, memory = start_jemsweep(TINY, trials, Path(folder), subprocess.PIPE), [], 0
        for line in driver.stderr:
            if b": finished" in line:
                used.append(sum(driver.cpu_times()[:2]))
                memory = max(memory, driver.memory_info().rss)
        driver.wait()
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
    parser.add_argument("stage", nargs="?", choices=["overhead", "stock", "scale"], default="overhead")
    parser.add_argument("--trials", type=int, nargs="+")
    parser.add_argument("--seconds", type=float, default=TRIAL_SECONDS, help="that a trial takes")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    arguments = parser.parse_args()
    if arguments.stage == "scale":
        print(json.dumps({trials: scale(trials) for trials in arguments.trials or (100, 1000)}, indent=2))
    else:
        count = arguments.trials[0] if arguments.trials else 6 * CORES
        if count < 3 * CORES:
            parser.error(f"--trials must be at least {3 * CORES}, three for each core")
        found = overhead(arguments.stage == "stock", count, arguments.seconds)
        print(json.dumps(found, indent=2) if arguments.json else in_words(found))
