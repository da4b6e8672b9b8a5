"""Does the search learn to stay clear of divergence, and is it guided with only a dozen trials?

    python benchmarks/search.py

The space is a unit square. Its best point is (0.5, 0.5), and the two fifths beyond x = 0.6 diverge.
"""

import math
from dataclasses import replace

import numpy as np

from orchestrator.records.trial import Trial
from orchestrator.search.sampler import propose
from search_spaces.ranges import Space
from trainables.training.progress import Epoch

KEYS = ("energy_penalty", "slope_penalty")  # any two settings that may range from 0 to 1
SPACE = Space.parse({"method": "jem", **{key: {"min": 0, "max": 1} for key in KEYS}}, "jem")
SEEDS = 60
IN_FLIGHT = 4


def searched(budget: int, seed: int) -> np.ndarray:
    """The points of one search, in which the last few trials are always still running."""
    trials: list[Trial] = []
    for number in range(budget):
        seen = [t if t.number <= number - IN_FLIGHT else replace(t, state="running", epochs=[]) for t in trials]
        params = propose(SPACE, seen, budget, seed, "jem", number)
        x, y = (params[key] for key in KEYS)
        epochs = [] if x > 0.6 else [Epoch(1, 1, 1, 0.0, {}, -math.dist((x, y), (0.5, 0.5)))]
        state = "finished" if epochs else "diverged"
        trials.append(Trial(model="jem", number=number, params=params, state=state, step=1, work=1, epochs=epochs))
    return np.array([[trial.params[key] for key in KEYS] for trial in trials])


if __name__ == "__main__":
    for budget in (12, 40):
        guided = np.concatenate([searched(budget, seed)[budget // 2 :] for seed in range(SEEDS)])
        for name, points in (("jemsweep", guided), ("random", np.random.default_rng(0).random((100_000, 2)))):
            distance = np.linalg.norm(points - 0.5, axis=1).mean()
            diverged = (points[:, 0] > 0.6).mean()
            print(f"{budget} trials, second half, {name:8}: {diverged:.0%} diverge, distance {distance:.2f}")
