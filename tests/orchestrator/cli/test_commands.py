"""The commands that need no Ray, on sweeps made by the real driver."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.cli import COMMANDS
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.samples import picture, save_pictures, tiny_sweep

CLASSES = ["=1+1", "[red]é,"]


@pytest.fixture(scope="module")
def once(drive, tmp_path_factory):
    """The sweep's status, a folder with its store and data, and the folder in which it was run."""
    kept, place = tmp_path_factory.mktemp("kept"), tmp_path_factory.mktemp("place")
    save_pictures(place / "images", [f"{name}/{number}.png" for name in CLASSES for number in range(30)])
    np.save(place / "foreign.npy", np.stack([picture(seed) // 2 for seed in range(100, 110)]))
    sources = {
        "data": {"path": str(place / "images"), "size": 8},
        "ood": {"dark": {"path": str(place / "foreign.npy")}},
    }
    seen = drive(tiny_sweep(**sources), open_store(str(place / "sweeps")))
    shutil.copytree(place, kept, dirs_exist_ok=True)
    return seen, kept, place


@pytest.fixture
def swept(once, jemsweep, monkeypatch):
    """The winners. The sweep names its data's path, so each test works on a fresh copy in the same place."""
    seen, kept, place = once
    shutil.rmtree(place)
    monkeypatch.chdir(shutil.copytree(kept, place))
    return {line["model"]: line for line in seen["trials"] if line["id"] in seen["best"].values()}


def metrics_of(metrics, split):
    return {name: value for name, value in metrics.items() if name.startswith(split)}


def test_a_pulled_model_scores_what_the_sweep_recorded_without_the_store(jemsweep, swept):
    jemsweep("pull tiny --to best")
    shutil.rmtree("sweeps")
    for model, split in (("cnn", "val"), ("jem", "test")):
        found = jemsweep(f"evaluate best/{model} --split {split} --predictions p.csv --json")["metrics"]
        recorded = metrics_of(swept[model]["metrics"], split)
        assert {name: found[name] for name in recorded} == pytest.approx(recorded, abs=1e-6)
    assert found.keys() == recorded.keys()  # of the validation images, a sweep records no clinical figures
    rows = list(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert list(rows[0]) == [
        "image",
        "label",
        "predicted",
        *(f"p_{c}" for c in CLASSES),
        "msp",
        "logpx",
        "mass",
        "entropy",
        *("knn", "mahalanobis", "residual", "pca", "combined"),
    ]
    assert {row["label"] for row in rows} == {"'=1+1", "[red]é,"}
    truth, p = [row["label"] == CLASSES[1] for row in rows], [float(row[f"p_{CLASSES[1]}"]) for row in rows]
    assert roc_auc_score(truth, p) == pytest.approx(found["test/auroc"])
    assert "an image with [red]é, above" in jemsweep("evaluate best/jem")
    assert "Name one of them" in jemsweep("evaluate best", 2)


def test_evaluate_follows_moved_data_and_refuses_changed_data_or_weights(jemsweep, swept):
    jemsweep("pull tiny --model jem --to best")
    Path("images").rename("moved")
    Path("foreign.npy").unlink()
    assert "--data" in jemsweep("evaluate best", 2)
    found = jemsweep("evaluate best --data moved --json")["metrics"]
    assert found["test/loss"] == pytest.approx(swept["jem"]["metrics"]["test/loss"])
    assert not metrics_of(found, "test/ood")
    Path("moved", CLASSES[0], "0.png").unlink()
    Path("moved").rename("images")
    assert "lacks 1 of its 60 images" in jemsweep("evaluate best", 2)
    Path("images").rename("moved")
    Path("best/model.safetensors").write_bytes(b"cut")
    assert "altered" in jemsweep("evaluate best --data moved", 1)


def test_pull_loses_nothing_and_leaves_nothing_half_written(jemsweep, swept):
    loser = "cnn-000" if swept["cnn"]["id"] == "cnn-001" else "cnn-001"
    assert jemsweep(f"pull tiny --trial {loser} --to one --json")["models"]["cnn"]["trial"] == loser
    jemsweep("pull tiny --model cnn --to one")
    assert "already holds another model" in jemsweep("pull tiny --model jem --to one", 2)
    assert "Did you mean 'jem'" in jemsweep("pull tiny --model jam --to two", 2)
    for file in Path("sweeps/tiny/trials", swept["jem"]["id"]).rglob("model.safetensors"):
        file.write_bytes(file.read_bytes()[:-1] + b"!")
    before = set(Path().iterdir())
    assert "cut off or altered" in jemsweep("pull tiny --to both", 1)
    assert set(Path().iterdir()) == before


def test_a_running_sweep_can_be_followed_and_pulled(jemsweep, drive):
    seen = []

    def look(driver, job, report):
        if len(driver.trials["cnn-000"].epochs) == 1 and not seen:
            driver.state.stored()
            seen.append((jemsweep("status tiny --json")["state"], jemsweep("pull tiny --to early --json")["models"]))
        return report

    drive(tiny_sweep(search={"trials": 1, "objective": "val/loss"}), open_store("sweeps"), look)
    pulled = {"path": "early/cnn", "trial": "cnn-000", "provisional": True, "members": [], "replaced": None}
    assert seen == [("running", {"cnn": pulled})]


def test_list_and_status(jemsweep, swept):
    assert [(one["name"], one["state"], one["trials"]) for one in jemsweep("list --json")] == [("tiny", "finished", 4)]
    shown = jemsweep("status tiny")
    assert f"{swept['jem']['metrics']['test/auroc']:.3f}" in shown
    leader = max(swept.values(), key=lambda winner: winner["objective"])
    assert f"jemsweep pull tiny --model {leader['model']}" in shown
    assert "Did you mean 'tiny'" in jemsweep("status tinny", 2)
    assert "no sweeps" in jemsweep("list --store elsewhere")
    assert "no MLflow database" in jemsweep("ui --store elsewhere", 2)
    Path("sweeps/tiny/sweep.json").write_text("{")
    assert "damaged" in jemsweep("status tiny", 1)
    assert jemsweep("list --json")[0]["state"] == "unreadable"


def test_data_prints_counts_and_writes_a_manifest(jemsweep):
    seen = jemsweep("data demo --manifest m.csv --json")
    assert (seen["classes"], seen["images"], seen["per_class"]["3"]) == (list("01234567"), 1443, 183)
    rows = list(csv.DictReader(Path("m.csv").read_text().splitlines()))
    assert list(rows[0]) == ["image", "label", "patient", "split"]
    assert sum(row["split"] == "val" for row in rows) == seen["splits"]["val"]["images"]
    assert "Dropped 354: held out as an OOD set" in jemsweep("data demo --labels-only")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run dmeo", "Did you mean 'demo'"),
        ("run xray", "data.path is missing"),
        ("run demo search.objective=val/auroc/9", "no metric"),
        ("run demo models.cnn.network=densenet121", "at least 32 px"),
        ("check demo search.trails=2", "Did you mean 'trials'"),
        ("data demo --manifest none/m.csv", "Cannot write"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_no_record(jemsweep, line, message):
    assert message in jemsweep(line, 2)
    assert Records(open_store("sweeps"), "demo").find_sweep() is None


def test_every_command_has_its_help_and_its_line_in_the_manual(jemsweep):
    manual, shown = (Path(__file__).parents[3] / "docs/commands.md").read_text(), jemsweep("--help")
    assert [name for name in COMMANDS if f"`{name}" not in manual or f"\n  {name} " not in shown] == []
    assert jemsweep("--version").startswith("jemsweep 0.")
    assert "No such command" in jemsweep("stats", 2)
