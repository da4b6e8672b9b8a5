"""How much compute does the search need, beside random search and Optuna as it comes?

    python benchmarks/search.py --json                                 # on the task that was kept back
    python benchmarks/search.py --task digits pneumonia cifar10 mnist  # on those with which the search was designed
    python benchmarks/search.py --plot search.png

It replays searches on tables of real JEM trainings, which `searching/record.py` made. Each proposal is moved to the
nearest recorded training that the search has not met yet. A search runs to its end with 4 to 140 trials. It is judged
by the held-out objective of the winner that it names, against all the processor time of its trials.

The target is the mean that random search reaches with 50 whole trainings. `speedup` is another search's compute to
reach it over jemsweep's, as the geometric mean over the trials in flight. Compute is counted in whole trainings of mean
cost. A search that has not `reached` the target when the table runs out counts with what it spent, so its ratio is too
low. `at_its_best` compares the two at the most that it did reach.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from optuna.samplers import GPSampler, TPESampler
from threadpoolctl import threadpool_limits

from benchmarks.searching.progress import TARGET_TRAININGS, Progress, draw, random_search, ratio
from benchmarks.searching.replay import Jemsweep, Searcher, Setup, replay
from benchmarks.searching.stock import Stock
from benchmarks.searching.table import Table, held_out
from benchmarks.searching.tasks import TASKS
from orchestrator.records.trial import Trial

KEPT_BACK = "animals"
BUDGETS = (4, 6, 9, 13, 19, 28, 42, 64, 96)
IN_FLIGHT = (1, 4, 16)
USUAL_IN_FLIGHT = 4  # the only number with which jemsweep's variants and pilots are replayed
PILOT_TRIALS = 24
OTHER_DATA = {"digits": "pneumonia"} | dict.fromkeys((KEPT_BACK, "pneumonia", "cifar10", "mnist"), "digits")
SLOW = {"optuna_gp": 4}  # these get only one seed in so many

table_of = cache(Table)


def with_pilot(setup: Setup, task: str, misleads: bool = False) -> Searcher:
    """After a random search of that task. In a misleading one, each setting has the result of its opposite in rank."""
    recordings = table_of(task).recordings
    drawn = np.random.default_rng(setup.seed).choice(len(recordings), PILOT_TRIALS, replace=False)
    pilot: list[Trial] = sorted((recordings[place].whole for place in drawn), key=lambda trial: trial.standing)
    settings = [trial.params for trial in (reversed(pilot) if misleads else pilot)]
    return Jemsweep(setup, [replace(one, number=place, params=settings[place]) for place, one in enumerate(pilot)])


def searchers(task: str, in_flight: int) -> dict[str, Callable[[Setup], Searcher]]:
    found: dict[str, Callable[[Setup], Searcher]] = {
        "jemsweep": Jemsweep,
        "stock": partial(Stock, sampler=TPESampler),
        "optuna_gp": partial(Stock, sampler=GPSampler, prunes=False),  # it learns nothing from a pruned trial
    }
    if in_flight == USUAL_IN_FLIGHT:
        smaller = f"{task}-pilot" if f"{task}-pilot" in TASKS else task
        found["former_default"] = partial(Jemsweep, sampler="tpe", halving={"after": 2})
        found["other_pilot"] = partial(with_pilot, task=OTHER_DATA[task])
        found["bad_pilot"] = partial(with_pilot, task=smaller, misleads=True)
        if smaller != task:
            found["good_pilot"] = partial(with_pilot, task=smaller)
    return found


def progress_of(task: str, in_flight: int, name: str, seeds: int, target: float) -> Progress:
    """With ever more trials, until it is two budgets past the target or the table has no more."""
    table, make = table_of(task), searchers(task, in_flight)[name]
    picks: list[list[Any]] = [[] for _ in range(max(2, seeds // SLOW.get(name, 1)))]
    compute, quality = [], []
    budgets = [*(budget for budget in BUDGETS if budget < table.most_trials), table.most_trials]
    for trials in budgets:
        with threadpool_limits(1):
            setups = [Setup(table, seed, trials, in_flight) for seed in range(len(picks))]
            outcomes = [replay(make, setup, earlier) for setup, earlier in zip(setups, picks, strict=True)]
        if name != "former_default":  # whose first proposals depend on the budget
            picks = [outcome.picks for outcome in outcomes]
        compute.append([outcome.compute for outcome in outcomes])
        quality.append([held_out(outcome.winner) for outcome in outcomes])
        if sum(np.mean(quality, axis=1) >= target) == 2:
            break
    return Progress(budgets[: len(compute)], np.array(compute), np.array(quality), target)


def measured(task: str, seeds: int, only: list[str], workers: ProcessPoolExecutor) -> dict[int, dict[str, Progress]]:
    random = random_search(table_of(task))
    jobs = {
        count: {
            name: workers.submit(progress_of, task, count, name, seeds, random.target)
            for name in searchers(task, count)
            if not only or name in ("jemsweep", *only)
        }
        for count in IN_FLIGHT
    }
    done = {count: {name: job.result() for name, job in its.items()} for count, its in jobs.items()}
    return {count: {"random": random} | its for count, its in done.items()}


def figures(task: str, found: dict[int, dict[str, Progress]]) -> dict[str, Any]:
    table, ours = table_of(task), [searches["jemsweep"] for searches in found.values()]
    everywhere = [name for name in found[IN_FLIGHT[0]] if name != "jemsweep"]
    return {
        "settings": len(table.recordings),
        "noise": round(table.noise, 4),
        "target": round(ours[0].target, 4),
        "speedup": {name: ratio([searches[name] for searches in found.values()], ours) for name in everywhere},
        "in_flight": {
            count: {name: one.figures_beside(its["jemsweep"]) for name, one in its.items()}
            for count, its in found.items()
        },
    }


def in_words(tasks: dict[str, Any]) -> Iterator[str]:
    yield f"The compute to match {TARGET_TRAININGS} random trainings, and its ratio to jemsweep's:"
    for task, found in tasks.items():
        for count, searches in found["in_flight"].items():
            for name, one in searches.items():
                compute = f"{' ' if one['reached'] else '>'}{one['compute']:5.1f}"
                over = "{ratio:.2f} ({interval[0]:.2f} to {interval[1]:.2f})".format(**one["over_jemsweep"])
                yield f"{task:10} {count:2} in flight  {name:15}{compute}  {over}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--task", nargs="+", choices=OTHER_DATA, default=[KEPT_BACK], help="the first gives `speedup`")
    parser.add_argument("--seeds", type=int, default=32)
    parser.add_argument("--only", nargs="+", default=[], metavar="SEARCH", help="besides jemsweep and random")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="of the first task")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(min(8, os.cpu_count() or 1)) as workers:
        found = {task: measured(task, arguments.seeds, arguments.only, workers) for task in arguments.task}
    if arguments.plot:
        draw(found[arguments.task[0]], arguments.plot)
    tasks = {task: figures(task, its) for task, its in found.items()}
    speedup = {name: one["ratio"] for name, one in tasks[arguments.task[0]]["speedup"].items()}
    print(json.dumps({"speedup": speedup, "tasks": tasks}, indent=1) if arguments.json else "\n".join(in_words(tasks)))


if __name__ == "__main__":
    main()
