"""Ending a sweep early, going on from it, and removing it."""

import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import reachable_inputs, stage
from orchestrator.records import lease
from orchestrator.records.sweep import Records, sweep_for
from orchestrator.store import open_store
from orchestrator.store.folder import FolderStore
from orchestrator.store.s3 import S3Store
from orchestrator.sweep import control
from orchestrator.sweep.continue_training import continue_training
from orchestrator.worker import train
from orchestrator.worker.protocol import JobUpdate
from search_spaces.loading import PRESETS, load_sweep
from tests.samples import picture, save_pictures, tiny_document, tiny_sweep
from tests.waiting import wait_for
from trainables.errors import InputError
from trainables.training.trainer import Trainer

CNN = tiny_document()["models"]["cnn"]
ENDLESS = {"cnn": CNN | {"epochs": 100_000}}


@pytest.fixture
def sweeps(jemsweep):
    return open_store("sweeps")


def after_an_epoch(action):
    def meddle(driver, job, report):
        if job.task.kind == "train" and driver.trials[job.task.trial].epochs:
            action(driver, job)
        return report

    return meddle


def test_when_time_runs_out_the_best_so_far_is_tested(drive, sweeps):
    search = {"trials": 5, "repeats": 2, "max_time": "3s"}
    seen = drive(tiny_sweep(models=ENDLESS, search=search), sweeps)
    (trial,) = seen["trials"]
    assert (seen["state"], trial["state"], "test/auroc" in trial["metrics"]) == ("finished", "stopped", True)
    assert drive(tiny_sweep(models=ENDLESS, search=search), sweeps)["trials"] == seen["trials"]
    longer = search | {"max_time": lease.seconds_run(Records(sweeps, "tiny")) + 2}
    assert len(drive(tiny_sweep(models=ENDLESS, search=longer), sweeps)["trials"]) == 2


def test_a_stopped_sweep_is_finished_with_what_it_has(drive, sweeps):
    sweep = tiny_sweep(models=ENDLESS)
    stopped = drive(sweep, sweeps, after_an_epoch(lambda driver, job: driver.lease.order(lease.STOP)))
    finished = drive(sweep, sweeps, finish=True)
    assert (finished["state"], finished["best"]) == ("finished", {"cnn": "cnn-000"})
    assert finished["trials"][0]["epoch"] == stopped["trials"][0]["epoch"]


def test_a_trial_that_is_stopped_by_hand_stays_stopped_and_the_sweep_goes_on(drive, sweeps, jemsweep):
    def halt(driver, job):
        driver.state.stored()
        control.halt(job.records, job.task.trial)
        wait_for(lambda: lease.HALT + job.task.trial in driver.lease.orders)

    seen = drive(tiny_sweep(models=ENDLESS), sweeps, after_an_epoch(halt))
    assert (seen["state"], [trial["reason"] for trial in seen["trials"]]) == ("finished", ["stopped by hand"] * 2)
    assert "had ended already" in jemsweep("stop tiny --trial cnn-001")
    assert "Did you mean" in jemsweep("stop tiny --trial cnn-1", 2)
    assert {line.split()[1] for line in jemsweep("logs tiny --trial cnn-001").splitlines()} == {"cnn-001:"}


def test_trials_that_fail_alike_end_the_sweep_and_can_be_tried_again(drive, sweeps, monkeypatch, jemsweep):
    sweep = tiny_sweep(models={"cnn": CNN}, search={"trials": 5})
    with monkeypatch.context() as broken:
        broken.setattr(Trainer, "stretch", lambda *_: 1 / 0)
        seen = drive(sweep, sweeps)
    assert (seen["state"], seen["reason"], len(seen["trials"])) == ("failed", "ZeroDivisionError: division by zero", 3)
    assert "Traceback" in jemsweep("logs tiny")
    assert drive(sweep, sweeps)["state"] == "failed"
    assert [trial["state"] for trial in drive(sweep, sweeps, retry_failed=True)["trials"]] == ["finished"] * 5


def test_what_a_replaced_worker_still_saves_harms_nothing(drive, sweeps):
    sweep, zombies = tiny_sweep(models={"cnn": CNN | {"epochs": 9}}, search={"trials": 1}), []

    def lose_it(driver, job, report):
        if job.task.kind == "train" and job.attempt == 1:
            zombies.append(train.reports(job, load_inputs(sweep), torch.device("cpu")))
            next(zombies[0])
            return JobUpdate(done=True, error="its node was lost")
        if report.done and zombies:
            kept = set(sweeps.keys("tiny/trials/cnn-000/checkpoints"))
            assert list(zombies.pop())[-1].checkpoint
            assert kept < set(sweeps.keys("tiny/trials/cnn-000/checkpoints"))
        return report

    assert drive(sweep, sweeps, lose_it)["state"] == "finished"
    assert Records(sweeps, "tiny").read_trials()["cnn-000"].weights.checkpoint.startswith("1-2-")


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
        (["lr={values: [1]}"], "no range"),
    ):
        with pytest.raises(InputError, match=message):
            continue_training(parent, "jem", "refused", overrides)
    assert not sweeps.keys("refused")


def test_a_pilots_winner_is_tried_first_as_nearly_as_the_ranges_allow(drive, sweeps):
    pilot = drive(tiny_sweep(name="pilot"), sweeps)
    won = next(trial["params"] for trial in pilot["trials"] if trial["id"] == pilot["best"]["jem"])
    model = tiny_document()["models"]["jem"] | {"start_from": "pilot/jem", "data": {"size": 12}}
    model["sgld"]["steps"] = {"values": [9, 4]}
    first, second = drive(tiny_sweep(models={"big": model}), sweeps)["trials"]
    assert first["params"] == won | {"sgld.steps": 4}
    assert second["params"]["sgld.noise"] != won["sgld.noise"]
    with pytest.raises(InputError, match=r"start_from: .*Did you mean 'jem'"):
        drive(tiny_sweep(name="other", models={"big": model | {"start_from": "pilot/jam"}}), sweeps)


def test_a_model_starts_from_pulled_weights_also_on_other_classes(drive, sweeps, jemsweep):
    drive(tiny_sweep(models={"cnn": CNN | {"network": {"width": 2}}}), sweeps)
    jemsweep("pull tiny --model cnn --to first")
    frozen = "models.cnn={method: classifier, init: first, epochs: 1, lr: 1e-12}"
    overrides = ["models.jem=null", "ood=null", "search={trials: 1}", frozen]
    for name, classes in (("same", "[0, 1, 2]"), ("other", "[5, 6, 7]")):
        drive(load_sweep("demo", [*overrides, f"name={name}", f"data.classes={classes}"]), sweeps)
        jemsweep(f"pull {name} --model cnn --to {name}")
    first, same, other = (load_file(f"{name}/model.safetensors") for name in ("first", "same", "other"))
    torch.testing.assert_close(same, first)
    assert [key for key in first if not torch.allclose(first[key], other[key])] == ["head.bias", "head.weight"]
    with pytest.raises(InputError, match=r"models\.cnn: init: .* another network"):
        load_inputs(load_sweep("demo", [*overrides, "models.cnn.network=mlp"]))


def test_a_machine_without_the_data_goes_on_from_the_stores_copy(drive, store, jemsweep, monkeypatch):
    np.savez("a.npz", images=np.stack([picture(seed, 8) for seed in range(60)]), labels=np.arange(60) % 2)
    sweep = tiny_sweep(data={"path": str(Path("a.npz").absolute())}, ood={"blurred": {"blur": 1}}, models={"cnn": CNN})
    records, local = Records(store, "tiny"), load_inputs(sweep)
    Path("a.npz").unlink()
    with pytest.raises(InputError, match="not on this machine"):
        reachable_inputs(records, sweep)
    stage(records, local, print)
    monkeypatch.setenv("JEMSWEEP_CACHE", "elsewhere")
    seen = drive(sweep, store, inputs=reachable_inputs(records, sweep))
    assert records.read_sweep().fingerprints == local.first.fingerprints
    jemsweep(f"pull tiny --model cnn --to best --store {store.address()}")
    metrics = next(trial["metrics"] for trial in seen["trials"] if trial["id"] == seen["best"]["cnn"])
    assert jemsweep("evaluate best --json")["metrics"].items() <= metrics.items()


def test_data_on_s3_is_fetched_once_and_again_when_it_changes(s3_uri, tmp_path, monkeypatch):
    bucket, fetched, download = open_store(s3_uri), [], S3Store.download
    save_pictures(tmp_path, names := [f"{label}/{number}.png" for label in "ab" for number in range(6)])
    for name in names:
        bucket.upload(f"set/{name}", tmp_path / name)
    bucket.write("set/labels.csv", "\n".join(["image,label", *(f"{name},{name[0]}" for name in names[1:])]).encode())
    bucket.write("set2/a/other.png", b"")
    monkeypatch.setattr(S3Store, "download", lambda self, key, file: fetched.append(key) or download(self, key, file))

    def images(path):
        return len(load_inputs(tiny_sweep(data={"path": f"{s3_uri}/{path}"}, ood={})).first.data.table)

    assert (images("set/"), images("set"), len(fetched)) == (12, 12, 13)
    assert images("set/labels.csv") == 11
    bucket.delete("set/a/0.png")
    assert images("set") == 11
    with pytest.raises(InputError, match="nothing at s3://"):
        images("se")


def test_a_sweep_that_began_under_an_earlier_preset_goes_on_under_it(drive, sweeps):
    np.savez("a.npz", images=np.stack([picture(seed, 8) for seed in range(30)]), labels=np.arange(30) % 2)
    overrides = ["data.path=a.npz", "data.size=8", "search.trials=1", "models.jem=null", "models.cnn.epochs=1"]
    earlier = load_sweep(
        str(PRESETS["xray"].parent / "earlier/1/xray.yaml"),
        [*overrides, "search.objective={val/auroc: 1, val/ece: -0.1}"],
    )
    assert sweep_for("xray", overrides, sweeps).document != earlier.document
    drive(earlier, sweeps)
    assert sweep_for("xray", overrides, sweeps).document == earlier.document


def test_a_slow_store_skips_checkpoints_and_does_not_hold_training_up(drive, sweeps, monkeypatch):
    sweep, upload, uploaded = (
        tiny_sweep(models={"cnn": CNN | {"epochs": 30}}, search={"trials": 1}),
        FolderStore.upload,
        [],
    )
    expected = drive(sweep, open_store("quick"))["trials"][0]["metrics"]
    monkeypatch.setattr(train, "RUNG_WAIT", 0)
    monkeypatch.setattr(
        FolderStore, "upload", lambda self, key, file: (time.sleep(0.5), upload(self, key, file), uploaded.append(key))
    )
    assert drive(sweep, sweeps)["trials"][0]["metrics"] == expected
    assert len(uploaded) < 30
