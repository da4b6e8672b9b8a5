from pathlib import Path

import numpy as np
import pytest

from jemsweep import evaluate, load
from orchestrator.records.storage import Records
from orchestrator.report.blocks import ImageRows, kept, unfolded
from orchestrator.report.results import Results
from orchestrator.report.sections.images import images
from orchestrator.tracking.contents import results
from tests.orchestrator.export.conftest import chests


def test_healthy_images_from_elsewhere_give_a_specificity_everywhere(save_chests, sweep_on, jemsweep, sweeps):
    save_chests("own.npz", 600, strength=40)
    brighter = chests(40, seed=1, shares=(1,), strength=40)[0]  # as the ill ones are
    np.savez("far.npz", images=brighter, labels=["well"] * 40)
    save_chests("near.npz", 40, seed=2, shares=(0,))
    tests = {"far": {"path": str(Path("far.npz").absolute()), "labels": {"well": "normal"}}}
    (trial,) = sweep_on("own.npz", tests=tests | {"near": {"path": str(Path("near.npz").absolute())}})["trials"]
    jemsweep("pull tiny --model m --to best")

    cleared = (load("best", sensitivity=0.9).predict(brighter).predicted == "normal").mean()
    assert trial["metrics"]["external/far/specificity"] == pytest.approx(cleared)
    assert {"external/far/auroc", "external/far/sensitivity"}.isdisjoint(trial["metrics"])
    records = Records(sweeps, "tiny")
    record, trials = records.read_sweep(), records.read_trials()
    logged = {one.key: one.value for one in results(record, trials["m-000"], winner=True)}
    low, high = (logged[f"external/far/specificity_{end}"] for end in ("low", "high"))
    assert low <= cleared < high < 0.5
    card = Path("best/MODEL_CARD.md").read_text()
    assert f"| external/far/specificity | {cleared:.3f} | {low:.3f} to {high:.3f} |" in card
    assert ("It fails elsewhere" in card, "on `far`, against" in card, "on `near`" in card) == (True, True, False)

    found = evaluate("best", data="far.npz", labels={"well": "normal"})
    assert found["test/specificity"] == pytest.approx(cleared)
    assert found.intervals["test/specificity"] == pytest.approx((low, high), abs=0.03)
    said = jemsweep("evaluate best --data far.npz --labels well=normal")
    assert all(words in said for words in ("Do not rely", f"clears {cleared * 40:.0f} of the 40", "on these images"))
    strict = jemsweep("evaluate best --specificity 0.95 --json")
    assert strict["thresholds"]["ill"] == load("best", specificity=0.95).policy.operating_points[0]
    assert "NPV" in jemsweep("evaluate best")

    blocks = images(Results(records, record, list(trials.values())).comparison).blocks
    for with_images, count in ((True, 4), (False, 0)):
        rows = [
            title for one in unfolded(kept(blocks, with_images)) if isinstance(one, ImageRows) for title in one.rows
        ]
        assert sum("Towards" in title for title in rows) == count
