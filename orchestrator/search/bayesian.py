"""The default sampler, `gp`: it proposes the settings from which a Gaussian process expects the most.

Optuna's own Gaussian process does not serve. It ignores pruned and running trials, and knows of no pilot.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri
from threadpoolctl import ThreadpoolController

from orchestrator.records.sweep import PilotTrial
from orchestrator.search.cube import Cube
from orchestrator.search.gaussian_process import NOISE, Belief
from orchestrator.search.history import GUIDING
from orchestrator.search.merit import Merits, merits
from orchestrator.search.state import SearchState
from search_spaces.ranges import Params

Pilot = Sequence[PilotTrial]

CANDIDATES = 128  # random points, of which the most promising is proposed
AMBITION = 0.9  # the merit by which a point is to beat the best so far. It falls as trials end, so exploring fades
UNFINISHED_NOISE = NOISE + 0.5  # of a merit that is judged from a trial's first epochs
PILOT_CORRELATION = 0.9  # of a pilot's merits with this search's, if it is any guide at all
PILOT_TRUST = 0.9  # the chance that it is, before this search has a result of its own
PILOT_FADING = 0.75  # multiplies that chance for each ended trial, so a pilot keeps its say only by foreseeing them


def most_promising(search: SearchState, random: np.random.Generator) -> Params:
    """The first trial lies in the middle of the ranges, or at the recipe's values. A later one is the best of many."""
    space, cube = search.model.space, Cube(search.model.space)
    pilot = search.record.pilots.get(search.name, ())
    if not search.history.trials and not pilot:
        return space.middle | space.usual

    known = merits(search, random)
    leader = known.trials[np.argmax(known.ended)].params if known.ended else {}
    points = _candidates(cube, leader, random)
    points = [point for point in points if not search.history.trial_at(point)] or points
    with _thread_pools().limit(limits=1):  # more gain nothing here, and then spin on the trials' cores
        belief = _belief(cube, [*points, leader or points[0]], known, pilot, random)
    # The leader's own merit is partly luck, so it is what the belief expects there that has to be beaten.
    aim = (belief.mean[-1] if leader else 0) + AMBITION * (1 - len(known.ended) / GUIDING)
    return points[_expected_improvement(belief, aim)[:-1].argmax()]


@cache
def _thread_pools() -> ThreadpoolController:
    """Those of NumPy's and SciPy's linear algebra. Finding them takes longer than a proposal does."""
    return ThreadpoolController().select(user_api="blas")


def _candidates(cube: Cube, best: Params, random: np.random.Generator) -> list[Params]:
    """Most lie anywhere, and some near the best trial."""
    shares = random.random((CANDIDATES, len(cube.space.ranges)))
    if best:
        near = shares[: CANDIDATES // 8]
        near[:] = np.clip(cube.shares(best) + random.normal(0, 0.15, near.shape), 0, 1)
    return [cube.point(row) for row in shares.tolist()]


def _belief(cube: Cube, points: list[Params], known: Merits, pilot: Pilot, random: np.random.Generator) -> Belief:
    """About the merits at these points.

    It follows the pilot or not, by a chance that rises with how well that foresaw this search's own trials.
    """

    def informed(prior: Belief) -> Belief:
        return prior.given(ndtri(known.ended)).given(ndtri(known.running), UNFINISHED_NOISE).awaiting(known.awaited)

    points = [*(trial.params for trial in known.trials), *points]
    prior = Belief.prior(cube.places(points))
    alone = informed(prior)
    if not pilot:
        return alone
    with_pilot = Belief.prior(cube.places([*(trial.params for trial in pilot), *points]))
    led = informed(prior.led_by(with_pilot.given(ndtri([trial.merit for trial in pilot])), PILOT_CORRELATION))
    trust = logit(PILOT_TRUST * PILOT_FADING ** len(known.ended)) + led.evidence - alone.evidence
    return led if random.random() < expit(trust) else alone


def _expected_improvement(belief: Belief, over: float) -> np.ndarray:
    lead = (belief.mean - over) / belief.deviation
    return belief.deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
