"""On a card: the optional measures, and the OOD scores that are fitted after training."""

from dataclasses import replace

import numpy as np
import pytest

from tests.backbones import tiny_backbone
from tests.pretend_gpu.test_every_method import few_digits
from tests.samples import JEM
from trainables.evaluation.measures import MEASURES, measured
from trainables.evaluation.validation import validated
from trainables.settings.scoring import FITTED_SCORES, Robustness, Samples
from trainables.training.trainer import Trainer

pytestmark = pytest.mark.slow


def mean_confidence(labels, probabilities):
    return probabilities.max(axis=-1).mean()


def test_every_measure_and_fitted_score_is_found(device):
    backbone = tiny_backbone()
    settings = replace(
        JEM,
        epoch_steps=10,
        robustness=Robustness(radius=0.1, steps=2),
        samples=Samples(backbone=backbone.name, path=backbone.path, count=8, steps=2),
        metrics=(f"{__name__}:mean_confidence",),
    )
    trainer = Trainer(settings, few_digits(), device=device)
    trainer.advance()
    subject = trainer.subject()
    there = {name: measured(subject, [name]) for name in MEASURES}
    assert all(found and np.isfinite([one.value for one in found.values()]).all() for found in there.values())
    fitted = validated(subject, ["val/ood/nines/combined/auroc"]).predictions.familiar.scores
    assert all(np.isfinite(fitted[score]).all() for score in FITTED_SCORES)
