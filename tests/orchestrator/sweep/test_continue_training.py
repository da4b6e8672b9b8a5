"""Training a winner on, as a new sweep."""

import shutil

import numpy as np
import pytest

from orchestrator.records.storage import Records
from orchestrator.store import open_store
from orchestrator.sweep.continue_training import continue_training
from tests.backbones import save_backbone
from tests.samples import picture, tiny_document, tiny_sweep
from trainables.errors import InputError


def test_a_winner_trained_on_is_one_that_was_never_stopped(drive, sweeps):
    model, search = tiny_document()["models"]["jem"] | {"slope_penalty": 1}, {"trials": 1, "objective": "val/loss"}
    drive(tiny_sweep(models={"jem": model}, search=search), sweeps)
    drive(tiny_sweep(models={"jem": model | {"epochs": 5}}, search=search), unbroken := open_store("unbroken"))
    parent = Records(sweeps, "tiny")
    sweep, inputs = continue_training(parent, "jem", "longer", ["epochs=5"])
    assert drive(sweep, sweeps, inputs=inputs)["state"] == "finished"
    one, other = (
        records.read_trials()["jem-000"] for records in (Records(sweeps, "longer"), Records(unbroken, "tiny"))
    )
    assert (one.weights.sha256, [e.metrics for e in one.epochs]) == (
        other.weights.sha256,
        [e.metrics for e in other.epochs],
    )
    for overrides, message in (
        ([], "Ask for more"),
        (["epochs=9", "sgld.buffer=99"], "cannot change"),
        (["epochs=9", "sgld.sampler=unit"], "sgld.sampler cannot change"),
        (["epochs=9", "sgld.covariance=full"], "sgld.covariance cannot change"),
        (["epochs=9", "sgld.rise_at=0.9"], "sgld.rise_at cannot change"),
        (["epochs=9", "outliers=1"], "outliers cannot change"),
        (["epochs=9", "data.pixel_range=[0, 32]"], "data.pixel_range cannot change"),
        (["epochs=1000000000000"], "epochs"),
        (["lr={values: [1]}"], "no range"),
    ):
        with pytest.raises(InputError, match=message):
            continue_training(parent, "jem", "refused", overrides)
    assert not sweeps.keys("refused")


CNN = {"method": "classifier", "epochs": 3, "epoch_steps": 8, "warmup": 0, "lr": 3e-3}


def continued(drive, sweeps, name, *overrides):
    """The new sweep's trial as it was copied, and once it has trained on."""
    sweep, inputs = continue_training(Records(sweeps, "tiny"), None, name, ["epochs=5", *overrides])
    copied = Records(sweeps, name).read_trials()["cnn-000"]
    assert drive(sweep, sweeps, inputs=inputs)["state"] == "finished"
    return copied, Records(sweeps, name).read_trials()["cnn-000"]


@pytest.mark.parametrize("own", [{}, {"objective": "val/auroc"}], ids=["the sweep's", "the model's"])
def test_epochs_are_compared_under_the_new_objective(drive, sweeps, own):
    """Any AUROC is higher than any negated loss, so an old score that was kept would win for ever."""
    drive(tiny_sweep(models={"cnn": CNN | own}, search={"trials": 1, "objective": "val/auroc"}), sweeps)
    copied, trial = continued(drive, sweeps, "longer", "search.objective=val/loss")
    losses = [epoch.metrics["val/loss"] for epoch in trial.epochs[copied.epoch - 1 :]]
    assert copied.best.score == -losses[0]
    assert trial.best.score == -min(losses) > copied.best.score


def test_an_epoch_whose_weights_were_not_copied_cannot_win(drive, sweeps):
    drive(tiny_sweep(models={"cnn": CNN}, search={"trials": 1, "objective": "val/loss"}), sweeps)
    copied, trial = continued(drive, sweeps, "worst", "search.objective={val/loss: 1}")
    assert max(trial.epochs, key=lambda epoch: epoch.metrics["val/loss"]).number < copied.epoch
    assert trial.best.number >= copied.epoch
    assert trial.tested.metrics["test/auroc"] > 0.5


@pytest.mark.slow
def test_metrics_of_other_ood_sets_are_not_carried_over(drive, sweeps):
    ood = {"nines": {"classes": [9]}, "blurred": {"blur": 1}}
    objective = {"val/loss": -1, "val/ood/auroc": 0.01}
    drive(tiny_sweep(models={"cnn": CNN}, ood=ood, search={"trials": 1, "objective": objective}), sweeps)

    copied, trial = continued(drive, sweeps, "changed", "ood.blurred.blur=2")
    assert {name.split("/")[2] for name in copied.epochs[-1].metrics if "/ood/" in name} == {"nines"}
    assert copied.best is None
    assert trial.best.number > copied.epoch

    copied, _ = continued(drive, sweeps, "added", "ood.noisy={noise: 1, use: test}")
    assert copied.best.score == Records(sweeps, "tiny").read_trials()["cnn-000"].best.score


def test_a_loser_goes_on_from_its_weights_although_its_optimiser_is_gone(drive, sweeps):
    model = CNN | {"epochs": 1, "average": 0.5, "lr": {"values": [1e-3, 1e-2]}}
    seen = drive(tiny_sweep(models={"cnn": model}, ood={}), sweeps)
    parent, said = Records(sweeps, "tiny"), []
    (loser,) = (trial for trial in parent.read_trials().values() if trial.id != seen["best"]["cnn"])
    sweep, inputs = continue_training(parent, None, "on", ["epochs=2", "lr=1e-9"], loser.id, said.append)
    drive(sweep, sweeps, inputs=inputs)
    losses = [epoch.metrics["val/loss"] for epoch in Records(sweeps, "on").read_trials()["cnn-000"].epochs]
    assert losses == pytest.approx([loser.best.metrics["val/loss"]] * 2, rel=1e-4)
    assert "a new optimiser" in said[0]
    with pytest.raises(InputError, match="give --as another name"):
        continue_training(parent, None, "tiny", ["epochs=2"])


@pytest.mark.slow
def test_a_frozen_backbone_on_several_findings_trains_on_from_the_stored_backbone(drive, sweeps, tmp_path):
    save_backbone("timm-resnet", tmp_path / "backbone")
    labels = np.random.default_rng(0).integers(0, 2, (80, 3))
    np.savez("a.npz", images=np.stack([picture(seed, 8) for seed in range(80)]), labels=labels)
    network = {"name": "tiny/resnet", "path": str(tmp_path / "backbone"), "frozen": True}
    model = CNN | {"epochs": 1, "batch_size": 8, "network": network}
    drive(
        tiny_sweep(data={"path": str(tmp_path / "a.npz")}, models={"cnn": model}, ood={}, search={"trials": 1}), sweeps
    )
    shutil.rmtree(tmp_path / "backbone")

    assert continued(drive, sweeps, "longer")[1].epoch == 5
    parent, record = (Records(sweeps, name).read_sweep() for name in ("tiny", "longer"))
    (digest,) = record.backbones.values()
    assert (record.multilabel, record.backbones) == (True, parent.backbones)
    assert sweeps.keys("longer/data") == [f"longer/data/{digest}.safetensors"]
