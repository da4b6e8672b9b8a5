"""Every method goes through training, resuming, pulling and predicting in the same way."""

import json
import time
from dataclasses import asdict

import numpy as np
import pytest
import torch

from jemsweep import load
from orchestrator.records import lease
from orchestrator.store import open_store
from orchestrator.worker.protocol import JobUpdate
from tests.orchestrator.driver.test_loop import story
from tests.samples import EVERY_METHOD, digits, tiny_sweep
from trainables.settings.scoring import FITTED_SCORES

QUICK = ("jem", "laplace")  # one with a sampler's state, and one with a pass over the training data


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in EVERY_METHOD]
)
def test_a_method_trains_resumes_is_pulled_and_predicts(name, drive, jemsweep):
    settings = EVERY_METHOD[name]
    sweep = tiny_sweep(
        models={"m": json.loads(json.dumps(asdict(settings)))}, search={"trials": 1, "objective": "val/loss"}
    )

    def crash_then_stop(driver, job, report):
        if job.task.kind == "train" and report.checkpoint and job.attempt == 1:
            return JobUpdate(done=True, error="died")
        if job.task.kind == "train" and job.attempt == 2:
            driver.lease.order(lease.STOP)
            time.sleep(0.3)
        return report

    broken = open_store("broken")
    assert drive(sweep, broken, crash_then_stop)["state"] == "stopped"
    drive(sweep, broken)
    (trial,) = drive(sweep, whole := open_store("sweeps"))["trials"]
    assert story(broken) == story(whole)
    assert trial["metrics"]["test/auroc"] > 0.95
    assert {kind for kind in ("epistemic", "aleatoric") if f"val/ood/nines/{kind}" in trial["metrics"]} == set(
        settings.variances
    )

    jemsweep("pull tiny --model m --to best")
    recorded = {key: value for key, value in trial["metrics"].items() if key.startswith("test/")}
    assert jemsweep("evaluate best --json")["metrics"] == pytest.approx(recorded, abs=1e-6)

    screener, images = load("best"), digits().val.images.take(slice(None))[:, 0]
    before = {key: tensor.clone() for key, tensor in screener.model.net.state_dict().items()}
    frame = screener.predict(images)
    torch.manual_seed(1)
    assert screener.predict(images).equals(frame)
    torch.testing.assert_close(screener.model.net.state_dict(), before, rtol=0, atol=0)
    figures = frame.select_dtypes(float)
    assert list(figures) == [
        "p_0",
        "p_1",
        "p_2",
        "msp",
        "logpx",
        "mass",
        "entropy",
        *settings.variances,
        *FITTED_SCORES,
    ]
    assert np.allclose(screener.predict(images[7:8])[figures.columns], figures[7:8], atol=1e-4)  # alone as in a batch
    assert 0.02 < frame.review.mean() < 0.09
