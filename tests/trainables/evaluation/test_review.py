import numpy as np
import pytest

from trainables.evaluation.calibration import normalised
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.review import Review, thresholds_at
from trainables.inference.predict import listed


def predictions(seed, *shape):
    random = np.random.default_rng(seed)
    log_p = normalised(2 * random.normal(size=(10_000, *shape)))
    msp = np.exp(log_p.max(axis=-1))
    return Predictions(log_p, {"msp": msp, "logpx": random.normal(size=10_000), "combined": random.random(10_000)})


def reviewed(thresholds, found):
    flags = thresholds.flagged(found).flags
    return (flags["foreign"] | flags["unsure"]).mean()


@pytest.mark.parametrize("share", [0.02, 0.05, 0.25])
def test_the_rule_without_detectors_catches_its_share_in_all(share):
    thresholds = thresholds_at(share, Review.fit(predictions(0, 3).scores, "msp"), None, has_detectors=False)
    assert reviewed(thresholds, predictions(1, 3)) == pytest.approx(share, rel=0.2)


def test_tied_confidences_are_caught_all_or_none():
    found = predictions(0, 3)
    sure = np.where(np.arange(10_000)[:, None] < 9_900, [0, -99, -99], found.log_probabilities)
    found = Predictions(sure, found.scores | {"msp": np.exp(sure.max(axis=1))})
    assert reviewed(Review.fit(found.scores, "msp").at(0.1), found) == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("shape", [(3,), (14, 2)])
def test_the_share_is_foreign_and_half_as_many_are_unsure_however_many_findings_there_are(shape):
    thresholds = thresholds_at(0.1, None, predictions(0, *shape).log_probabilities, has_detectors=True)
    flags = thresholds.flagged(predictions(1, *shape)).flags
    assert (flags["foreign"].mean(), flags["unsure"].mean()) == pytest.approx((0.1, 0.05), rel=0.2)
    assert thresholds.unsure_of(predictions(1, *shape)).any(axis=0).all()
    reasons = listed(tuple(flags), np.stack(list(flags.values()), axis=1), ", ")
    assert set(reasons) == {"", "foreign", "unsure", "foreign, unsure"}
