import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from jemsweep import evaluate, load
from orchestrator.records.predictions import unpack
from orchestrator.records.storage import Records
from tests.backbones import tiny_backbone

SEARCHED = {"lr": {"min": 1e-4, "max": 1e-2, "log": True}}
OWN_SCORE = """
import numpy as np
from jemsweep import OodScore

class Brightness(OodScore):
    def fit(self, train):
        self.usual = np.median(train.pixels.mean(axis=1))

    def score(self, images):
        return -abs(images.pixels.mean(axis=1) - self.usual)
"""


def test_pull_gives_the_trial_that_was_asked_for_and_says_what_it_replaces(save_chests, sweep_on, jemsweep, caplog):
    images, _ = save_chests("own.npz", 400)
    status = sweep_on("own.npz", model=SEARCHED, search={"trials": 3})
    winner, metrics = status["best"]["m"], {line["id"]: line["metrics"] for line in status["trials"]}
    loser, other = (name for name in metrics if name != winner)

    by_mce = jemsweep("pull tiny --model m --by mce --to best --json")["models"]["m"]
    assert (by_mce["trial"], by_mce["replaced"]) == (min(metrics, key=lambda name: metrics[name]["val/mce"]), None)
    assert "validation metric" in jemsweep("pull tiny --by test/auroc --to best", 2)
    assert "Did you mean 'val/auroc'" in jemsweep("pull tiny --by val/aurco --to best", 2)
    assert "too few folds or repeats" in jemsweep("pull tiny --model m --ensemble --to best", 2)

    jemsweep("pull tiny --model m --to best")
    assert f"It replaces {winner}, epoch" in jemsweep(f"pull tiny --trial {loser} --to best")
    assert "combined" in load("best", calibrated=True).predict(images[:2])
    Path("own.npz").unlink()
    jemsweep(f"pull tiny --trial {loser} --to best")
    assert "without detectors and calibration" in caplog.text
    assert "combined" not in load("best").predict(images[:2])
    assert not Path("best/fitted.safetensors").exists()

    Path(f"sweeps/tiny/trials/{other}/trial.json").unlink()
    assert jemsweep("pull tiny --model m --to best --json")["models"]["m"]["trial"] == winner
    Path(f"sweeps/tiny/trials/{winner}/trial.json").unlink()
    assert f"{winner}/trial.json is missing" in jemsweep("pull tiny --to never", 1)
    assert not Path("never").exists()


def test_folds_never_meet_the_test_set_and_are_pulled_as_one_model(save_chests, sweep_on, jemsweep, sweeps):
    images, _ = save_chests("own.npz", 400)
    sweep_on("own.npz", search={"folds": 2})
    records = Records(sweeps, "tiny")
    winner, *folds = records.read_trials().values()
    scored = {
        trial.id: set(unpack(sweeps.read(records.predictions_key(trial.id, trial.tested.key)))[""].ground_truth.names)
        for trial in (winner, *folds)
    }
    assert sum(map(len, scored.values())) == len(set.union(*scored.values())) == 400
    assert all(name.startswith("val/") for fold in folds for name in fold.tested.metrics)

    pulled = jemsweep("pull tiny --model m --ensemble --to both --json")["models"]["m"]
    assert pulled["members"] == [fold.id for fold in folds]
    each = []
    for fold in folds:
        jemsweep(f"pull tiny --trial {fold.id} --no-fit --to one")
        assert evaluate("one", split="val")["val/auroc"] == pytest.approx(fold.tested.metrics["val/auroc"])
        each.append(load("one").predict(images).p_ill)
    assert np.allclose(load("both").predict(images).p_ill, np.mean(each, axis=0))
    assert {"test/calibrated/ece", "test/ood/inverted/combined/auroc"} < evaluate("both").keys()


def test_a_users_score_steers_a_sweep_and_features_can_stay_out(save_chests, sweep_on, jemsweep, monkeypatch):
    images, _ = save_chests("own.npz", 300)
    Path("own_score.py").write_text(OWN_SCORE)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "own_score", raising=False)
    objective = "val/ood/inverted/Brightness/auroc"
    model = {"scores": ["own_score:Brightness", "knn", "pca"], "epochs": 1}
    (trial,) = sweep_on("own.npz", model, {"objective": objective}, keep_features=False)["trials"]
    assert trial["objective"] == trial["metrics"][objective] > 0.9

    jemsweep("pull tiny --model m --to best")
    assert "--allow-code" in jemsweep("predict best own.npz --out p.csv", 2)
    assert list(load("best", allow_code=True).predict(images))[4:-2] == [
        "msp",
        "logpx",
        "pca",
        "Brightness",
        "combined",
    ]
    assert b"knn" not in Path("best/fitted.safetensors").read_bytes()


@pytest.mark.parametrize("frozen", [True, False])
def test_a_model_on_a_backbone_needs_nothing_but_its_folder(frozen, save_chests, sweep_on, jemsweep):
    save_chests("own.npz", 150)
    shutil.copytree(tiny_backbone().path, "backbone")
    network = {"name": "tiny/resnet", "path": str(Path("backbone").absolute()), "frozen": frozen}
    (trial,) = sweep_on("own.npz", {"network": network, "epochs": 1})["trials"]
    jemsweep("pull tiny --model m --to best")
    shutil.rmtree("backbone")
    shutil.rmtree("sweeps")
    assert Path("best/backbone.safetensors").exists() == frozen
    recorded = {name: value for name, value in trial["metrics"].items() if name.startswith("test/")}
    assert evaluate("best") == pytest.approx(recorded, abs=1e-3)
