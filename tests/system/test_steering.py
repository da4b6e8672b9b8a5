"""The example of steering in docs/sweep-file.md, with the real command, Ray, MLflow and report."""

import re
from pathlib import Path

import pytest
from mlflow import MlflowClient

from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.orchestrator.tracking.test_notify import webhook  # noqa: F401 (a fixture)
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/sweep-file.md").read_text().partition("\n## Steer a sweep")[2]


def agreed(shell, store, terminal):
    """The sweep's status, once the terminal, MLflow and the report are seen to give its figures."""
    status = shell("status study --json")
    client = MlflowClient(f"sqlite:///{store}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    runs = {run.info.run_id: run.data for run in runs}
    assert runs.keys() == {line["mlflow_run_id"] for line in status["trials"]}
    for line in status["trials"]:
        run, won = runs[line["mlflow_run_id"]], line["id"] == status["best"]["cnn"]
        tested = {name: value for name, value in line["metrics"].items() if name.startswith("test/")}
        assert {name: value for name, value in run.metrics.items() if name.startswith("test/")} == pytest.approx(tested)
        assert run.metrics["best/objective"] == pytest.approx(line["objective"])
        assert (run.tags["winner"] == "true") == bool(tested) == won

    (winner,) = (line for line in status["trials"] if line["id"] == status["best"]["cnn"])
    (row,) = (row for row in status["headline"] if row["trials"] == [winner["id"]])
    report = (store / "study/report/report.html").read_text()
    for name, figure in row["metrics"].items():
        assert figure["value"] == pytest.approx(winner["metrics"][name])
        assert re.search(rf"{name} .*{figure['value']:.3f}", terminal)
        assert f"{figure['value']:.3f}" in report
    assert winner["id"] in terminal
    assert winner["id"] in report
    return status


def test_a_study_is_narrowed_extended_overruled_and_compared(shell, monkeypatch, webhook):  # noqa: F811
    first, steer, overrule, second, compare = re.findall(r"^jemsweep (.*)", PAGE, re.MULTILINE)
    (shell.folder / "study.yaml").write_text(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[0])
    store = shell.folder / "sweeps"
    monkeypatch.setenv("JEMSWEEP_STORE", str(store))
    records = Records(open_store(str(store)), "study")

    agreed(shell, store, shell(f"{first} notify={webhook.url}"))
    before = records.read_trials()
    assert [post["event"] for post in webhook.posts] == ["finished"]
    assert not [file for file in store.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]

    (shell.folder / "study.yaml").unlink()
    shell.folder /= "elsewhere"
    shell.folder.mkdir()
    steered = agreed(shell, store, shell(steer))
    assert [line["objective"] for line in steered["trials"]] == [-t["metrics"]["val/loss"] for t in steered["trials"]]
    assert steered["trials"][2]["params"]["lr"] >= 3e-3
    assert "models.cnn.lr.min" in (store / "study/report/report.html").read_text()

    overruled = agreed(shell, store, shell(overrule))
    assert steered["best"]["cnn"] != overruled["best"]["cnn"] == overrule.split()[-1]
    after = records.read_trials()
    assert [trial.attempts for trial in after.values()] == [1, 1, 1]
    assert all(after[name].weights == trial.weights for name, trial in before.items())

    other = shell(f"{second} --json")
    compared = shell(f"{compare} --json")
    assert sorted(compared["settings"]["network.width"].values()) == [1, 2]
    aurocs = [sweep["headline"][0]["metrics"]["test/auroc"]["value"] for sweep in (overruled, other)]
    (difference,) = (row for row in compared["differences"] if row["metric"] == "test/auroc")
    assert (difference["value"], difference["paired"]) == (pytest.approx(aurocs[0] - aurocs[1]), True)


def test_a_winner_is_named_while_the_sweep_runs_and_no_other_trial_meets_the_test_set(shell):
    driver = shell.start("run tiny.yaml models.jem=null models.cnn.epochs=30 search.trials=500 --json")
    shell.wait_until_training(driver)
    records = Records(open_store(str(shell.folder / "sweeps")), "tiny")
    wait_for(lambda: sum(trial.ended for trial in records.read_trials().values()) >= 2)
    worst = min((trial for trial in records.read_trials().values() if trial.ended), key=lambda trial: trial.best.score)

    finishing = shell.start(f"finish tiny --winner {worst.id} --json")
    assert shell.finish(driver, 130)["state"] == "stopped"
    sweep = shell.finish(finishing)
    assert (sweep["state"], sweep["best"]) == ("finished", {"cnn": worst.id})
    assert [trial.id for trial in records.read_trials().values() if trial.tests] == [worst.id]
