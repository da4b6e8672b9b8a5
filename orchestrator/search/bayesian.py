"""The default sampler, `gp`: it proposes the settings from which a Gaussian process expects the most for their cost.

Optuna's own Gaussian process does not serve. It ignores pruned and running trials, and knows of no cost and no pilot.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from orchestrator.records.sweep import PilotTrial
from orchestrator.search.cube import Cube
from orchestrator.search.gaussian_process import NOISE, Belief
from orchestrator.search.history import GUIDING
from orchestrator.search.merit import Merits, merits
from orchestrator.search.state import SearchState
from search_spaces.ranges import Params, Space

CANDIDATES = 128  # random points, of which the most promising is proposed
AMBITION = 0.8  # the merit by which a point is to beat the best so far. It falls as trials end, so exploring fades
THRIFT = 0.4  # a point's promise is divided by this power of its cost
UPDATE_COST = 5  # sampler steps that take as long as the rest of a training step
# Over how many widths of a range the merit changes, with the chance of each. A few dozen trials cannot fit more.
LENGTHS = {1.5: 0.9, 0.4: 0.1}
UNFINISHED_NOISE = NOISE + 0.5  # of a merit that is judged from a trial's first epochs
PILOT_CORRELATION = 0.9  # of a pilot's merits with this search's, if it is any guide at all
PILOT_TRUST = 0.9  # the chance that it is, before this search has a result of its own
PILOT_FADING = 0.75  # multiplies that chance for each ended trial, so a pilot keeps its say only by foreseeing them


def most_promising(search: SearchState, random: np.random.Generator) -> Params:
    """The first trial has the recipe's own values, and every later one is the best of some random points."""
    space, cube = search.model.space, Cube(search.model.space)
    pilot = search.record.pilots.get(search.name, ())
    if not search.history.trials and not pilot:
        return space.middle | space.usual

    known = merits(search, random)
    leader = known.trials[np.argmax(known.ended)].params if known.ended else {}
    points = _candidates(cube, leader, random)
    points = [point for point in points if not search.history.trial_at(point)] or points
    tried = [trial.params for trial in known.trials]
    places = cube.places([*tried, *points, leader or points[0]])
    belief = _informed(list(_priors(cube, places, pilot, len(known.ended))), known, random)
    # The leader's own merit is partly luck, so it is what the belief expects there that has to be beaten.
    aim = (belief.mean[-1] if leader else 0) + AMBITION * (1 - len(known.ended) / GUIDING)
    promise = _expected_improvement(belief, aim)[:-1] / _costs(space, points) ** THRIFT
    return points[promise.argmax()]


def _candidates(cube: Cube, best: Params, random: np.random.Generator) -> list[Params]:
    """Most lie anywhere, and some near the best trial."""
    shares = random.random((CANDIDATES, len(cube.space.ranges)))
    if best:
        near = shares[: CANDIDATES // 8]
        near[:] = np.clip(cube.shares(best) + random.normal(0, 0.15, near.shape), 0, 1)
    return [cube.point(row) for row in shares.tolist()]


def _priors(cube: Cube, places: np.ndarray, pilot: Sequence[PilotTrial], ended: int) -> Iterator[tuple[float, Belief]]:
    """What may be believed before this search's own trials, each with its chance."""
    trust = PILOT_TRUST * PILOT_FADING**ended
    for length, chance in LENGTHS.items():
        alone = Belief.prior(places, length)
        yield chance * (1 - trust), alone
        if pilot:
            with_tried = np.vstack([cube.places([trial.params for trial in pilot]), places])
            of_pilot = Belief.prior(with_tried, length).given(ndtri([trial.merit for trial in pilot]))
            yield chance * trust, alone.led_by(of_pilot, PILOT_CORRELATION)


def _informed(priors: list[tuple[float, Belief]], known: Merits, random: np.random.Generator) -> Belief:
    """One of the beliefs, drawn by how well it foresaw the trials. So a pilot that misleads is soon left aside."""
    beliefs = [prior.given(ndtri(known.ended)).given(ndtri(known.running), UNFINISHED_NOISE) for _, prior in priors]
    chances = softmax([np.log(chance) + belief.evidence for (chance, _), belief in zip(priors, beliefs, strict=True)])
    return beliefs[random.choice(len(beliefs), p=chances)].awaiting(known.awaited)


def _expected_improvement(belief: Belief, over: float) -> np.ndarray:
    lead = (belief.mean - over) / belief.deviation
    return belief.deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))


def _costs(space: Space, points: list[Params]) -> np.ndarray:
    """Of a training step. They are counted and not timed, so that the same results bring the same proposal."""
    costly = [tuple((key, point[key]) for key in ("recipe", "sgld.steps") if key in point) for point in points]
    steps = {values: space.settings(space.first | dict(values)).sampler_steps for values in set(costly)}
    return np.array([UPDATE_COST + steps[values] for values in costly])
