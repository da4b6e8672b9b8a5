"""Against a real MLflow database."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from orchestrator.tracking.connection import connect
from orchestrator.tracking.contents import as_text, description, results, safe_name
from orchestrator.tracking.location import Location
from orchestrator.tracking.notes import NOTE
from orchestrator.tracking.runs import Runs
from orchestrator.tracking.tracker import Tracker
from orchestrator.tracking.view import saved_views
from tests.orchestrator.driver.test_loop import RESCUED
from tests.samples import tiny_sweep
from tests.waiting import free_port, wait_for


@pytest.fixture
def records(finished, new_mlflow, tmp_path):
    finished(RESCUED, store := open_store(str(tmp_path / "odd é %20 ? #")))
    new_mlflow(store.root)
    return Records(store, "tiny")


def test_a_rescued_run_holds_each_epoch_once_with_undone_work_apart(records):
    location, record, trial = Location.of(records.store), records.read_sweep(), records.read_trials()["jem-000"]
    client = connect(location)
    first = replace(trial.epochs[0], undone=False)
    early = replace(trial, state="running", epochs=[first], restarts=[], tested=None)
    Runs(client, location, records, record).write(early, [])
    ids = {Runs(client, location, records, record).write(trial, [trial.id]) for _ in range(2)}
    (run,) = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    assert ids == {run.info.run_id}

    def curve(name):
        return sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, name))

    assert curve("val/auroc") == [(e.number, e.metrics["val/auroc"]) for e in trial.epochs if not e.undone]
    assert curve("_curves/val_auroc") == curve("val/auroc")
    assert min(run.data.metrics).startswith("_curves/")
    undone = [point for n in range(1, 6) for point in curve(f"undone/{n}/val/auroc")]
    assert undone == [(e.number, e.metrics["val/auroc"]) for e in trial.epochs if e.undone] != []
    assert curve("rescue/1/gap")[-1] == (trial.restarts[0].step, trial.restarts[0].gaps[-1])
    metrics, params, tags = run.data.metrics, run.data.params, run.data.tags
    assert (metrics["restarts"], metrics["seconds"]) == (len(trial.restarts), trial.seconds)
    assert metrics["best/val/ece"] == trial.best.metrics["val/ece"]
    assert metrics["test/auroc"] == trial.tested.metrics["test/auroc"]
    assert (params["slope_penalty"], params["effective.slope_penalty"]) == ("0.0", "1.0")
    assert ("network.width" in params, "network.depth" in params) == (True, False)
    assert (tags["state"], tags["winner"], tags["device"], run.info.status) == ("finished", "true", "cpu", "FINISHED")
    assert (tags["restarts"], tags["restart.1"]) == (str(len(trial.restarts)), str(trial.restarts[0]))
    assert tags["checkpoint"].endswith(trial.weights.checkpoint)
    assert "jemsweep pull tiny --trial jem-000" in tags[NOTE]
    assert run.info.start_time == int(trial.started * 1000)
    assert run.info.end_time >= int(trial.epochs[-1].time * 1000)
    assert {one.dataset.digest for one in run.inputs.dataset_inputs} == {f[:32] for f in record.fingerprints.values()}
    samples = [file.path for file in client.list_artifacts(run.info.run_id, "samples")]
    assert (samples[0], len(samples)) == ("samples/0000.png", len(trial.epochs) + 1)
    assert sum("undone" in name for name in samples) == len(undone)

    stalled = replace(trial, epochs=[replace(epoch, stalled=True) for epoch in trial.epochs])
    other = Runs(client, location, records, replace(record, id="another")).write(stalled, [])
    assert client.get_run(other).data.tags[NOTE].startswith("⚠ Stalled")
    assert client.get_run(run.info.run_id).data.tags["winner"] == "true"

    # A former winner loses its test metrics, and keeps what a user gave it.
    client.set_tag(run.info.run_id, NOTE, tags[NOTE].replace("To pull it", "My note. To pull it"))
    client.set_tag(run.info.run_id, "mine", "yes")
    client.log_metric(run.info.run_id, "kappa", 0.5)
    client.log_text(run.info.run_id, "text", "mine/notes.txt")
    former = client.get_run(Runs(client, location, records, record).write(trial, []))
    assert not [name for name in former.data.metrics if name.startswith("test/")]
    rescues = [f"Rescue {n}: {restart}.".replace("_", r"\_") for n, restart in enumerate(trial.restarts, 1)]
    assert former.data.tags[NOTE] == f"Rescued: copy its effective.* parameters. {' '.join(rescues)}\n\nMy note."
    assert (former.data.tags["mine"], former.data.metrics["kappa"]) == ("yes", 0.5)
    assert [file.path for file in client.list_artifacts(former.info.run_id, "mine")] == ["mine/notes.txt"]
    assert Runs(client, location, records, record).write(trial, []) == former.info.run_id


def test_a_run_that_a_user_has_deleted_stays_deleted(records):
    location, record, trial = Location.of(records.store), records.read_sweep(), records.read_trials()["jem-000"]
    client = connect(location)
    client.delete_run(run := Runs(client, location, records, record).write(trial, []))
    assert Runs(client, location, records, record).write(trial, [trial.id]) == run
    assert client.search_runs([client.get_run(run).info.experiment_id]) == []


def test_a_models_chart_has_an_axis_that_only_its_runs_have_and_metrics_lead_the_table(records):
    record = replace(records.read_sweep(), document=tiny_sweep().document)
    trials, winners = (json.loads(json.loads(view)["state"]) for view in saved_views(record).values())
    logged = {metric.key for metric in results(record, records.read_trials()["jem-000"], winner=False)}
    assert [set(chart["selectedMetrics"]) <= logged for chart in trials["compareRunCharts"]] == [False, True]
    assert trials["columnOrder"][2:4] == ["metrics.`best/objective`", "metrics.`best/val/auroc`"]
    (chart,) = winners["compareRunCharts"]
    assert set(chart["selectedMetrics"]) == {"test/auroc", "test/ood/auroc", "test/ece"}


def test_a_winner_is_warned_of_all_but_what_concerns_other_models_alone(records):
    record = replace(records.read_sweep(), document=tiny_sweep().document)
    warnings = ["Few images.", *["cnn guesses.", "cnn-001 is odd."] * 3, "cnn beats jem.", "jem-000 is odd."]
    said = description(records, record, records.read_trials()["jem-000"], True, warnings)
    assert said.startswith("Winner. ⚠ Few images. ⚠ cnn beats jem. ⚠ jem-000 is odd. Rescued")


def test_a_small_number_is_exact_and_still_right_when_its_end_is_cut_off():
    assert as_text(5.188136031e-05) == "0.00005188136031"


def test_a_dead_server_is_said_once_without_its_password(records, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    monkeypatch.setattr("orchestrator.tracking.tracker.ROUND", 0.05)
    said = []
    with Lease(records) as lease:
        tracker = Tracker(Location.of(records.store), records, records.read_sweep(), said.append, lease)
        tracker.publish(records.read_trials().values(), [])
        tracker.close(records.read_sweep())
    assert [line.split()[0] for line in said] == ["Cannot", "MLflow"]
    assert "does not answer. Check that it is running" in said[0]
    assert "hunter2" not in "".join(said)
    assert tracker.run_ids() == {}


@pytest.mark.parametrize("state", ["pending", "running"])
def test_a_trial_waits_for_its_turn_until_it_has_ended(records, monkeypatch, state):
    monkeypatch.setattr("orchestrator.tracking.tracker.ROUND", 0.05)
    monkeypatch.setattr("orchestrator.tracking.tracker.RUNNING_ROUND", 3600)
    ended = replace(records.read_trials()["jem-000"], tested=None)
    first, second, third = (replace(ended, number=number, state=state) for number in range(3))
    with Lease(records) as lease:
        tracker = Tracker(Location.of(records.store), records, records.read_sweep(), pytest.fail, lease)
        tracker.publish([first], [])
        wait_for(tracker.run_ids)
        tracker.publish([first, second, replace(third, state="finished")], [])
        wait_for(lambda: third.id in tracker.run_ids())
        assert second.id not in tracker.run_ids()
        tracker.close(records.read_sweep())
    assert second.id in tracker.run_ids()


@given(st.text(min_size=1) | st.sampled_from(["..", "a/../b", "a//b", "a/", "e\u0301", "x" * 300, "=1+1", "<script>"]))
def test_any_class_gives_a_name_of_its_own_that_mlflow_takes(name):
    _validate_metric_name(safe := safe_name(f"val/auroc/{name}"))
    assert safe.startswith("val/auroc/")
    assert safe != safe_name(f"val/auroc/{name}+")
    assert safe_name("val/auroc/Pleural Effusion") == "val/auroc/Pleural Effusion"
