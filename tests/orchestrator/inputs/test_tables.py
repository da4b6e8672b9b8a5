"""A sweep and its pulled models go by the table that the sweep stored, whatever becomes of the files and the rules."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from orchestrator.export.pulled import PulledModel
from orchestrator.inputs.tables import stored_table
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from orchestrator.sweep.continue_training import continue_training
from orchestrator.sweep.gather import gathered
from search_spaces.loading import overridden
from search_spaces.schema import SweepConfig
from tests.samples import save_pictures, tiny_sweep
from trainables.data.importing import SweepSources
from trainables.data.prepare import prepare
from trainables.data.splits import by_patient, folds
from trainables.errors import InputError
from trainables.migrations.tables import UnmendedPreparation
from trainables.settings.sources import Data

NAMES = [f"film{number}.png" for number in range(72)]


def write_study(folder):
    save_pictures(folder / "study", NAMES)
    patients = [number // 2 for number in range(len(NAMES))]
    sheet = {
        "image": NAMES,
        "label": [("ill", "well", "ill", "well", "ill", "rare")[patient % 6] for patient in patients],
        "patient": [f"person{patient}" for patient in patients],
        "age": [21 + 2 * patient for patient in patients],
        "site": [("north", "south")[patient % 5 % 2] for patient in patients],
    }
    pd.DataFrame(sheet).to_csv(folder / "study/labels.csv", index=False)


@pytest.fixture(scope="module")
def original(drive, tmp_path_factory):
    """A finished sweep with a repeat, folds and two OOD sets. Its data is then taken away."""
    folder = tmp_path_factory.mktemp("original")
    write_study(folder)
    sweep = tiny_sweep(
        data={"path": str(folder / "study/labels.csv"), "size": 8, "split": {"val": 0.25, "test": 0.25}},
        ood={"rare": {"classes": ["rare"], "blur": 1}, "noisy": {"noise": 0.3}},
        models={"cnn": {"method": "classifier", "network": "mlp", "epochs": 1, "warmup": 0}},
        search={"trials": 1, "objective": "val/loss", "repeats": 1, "folds": 2},
    )
    drive(sweep, open_store(str(folder / "sweeps")))
    shutil.rmtree(folder / "study")
    return folder


@pytest.fixture
def records(original, jemsweep, tmp_path, monkeypatch):
    """A copy of that sweep, with its data in `study`, under rules by which nothing can be split any more."""
    shutil.copytree(original / "sweeps", "sweeps")
    write_study(tmp_path)
    for module, name in ((by_patient, "_deal"), (by_patient, "shares_before"), (folds, "assigned")):
        monkeypatch.delattr(module, name)
    return Records(open_store("sweeps"), "tiny")


def moved(records, *overrides, path="study/labels.csv"):
    document = records.read_sweep().sweep.document
    return SweepConfig.parse(overridden(document, [f"data.path={Path(path).absolute()}", *overrides]))


def rename_files(to):
    to.mkdir(exist_ok=True)
    for number, name in enumerate(reversed(NAMES)):
        Path("study", name).rename(to / f"{number}.png")


def edit_sheet(change):
    change(pd.read_csv("study/labels.csv")).to_csv("study/labels.csv", index=False)


@pytest.mark.parametrize("data", ["study/labels.csv", "heap"], ids=["beside the old sheet", "in a heap"])
def test_renamed_files_give_a_pulled_model_its_own_splits_and_figures(records, jemsweep, data):
    rename_files(Path("study/deeper" if data.endswith(".csv") else data))
    for trial, split in (("cnn-000", "test"), ("cnn-000-r1", "val"), ("cnn-000-f2", "val")):
        jemsweep(f"pull tiny --trial {trial} --to {trial} --no-fit")
        recorded = json.loads(Path(trial, "model.json").read_text())["metrics"]
        recorded = {name: value for name, value in recorded.items() if name.startswith(f"{split}/")}
        found = jemsweep(f"evaluate {trial} --split {split} --data {data} --json")["metrics"]
        assert {name: found[name] for name in recorded} == pytest.approx(recorded)
        assert f"{split}/ood/rare/msp/auroc" in recorded
        assert split == "val" or any(name.startswith("test/group/age/") for name in recorded)


def test_a_pulled_model_names_no_file_and_no_patient(records, jemsweep):
    jemsweep("pull tiny --model cnn --to best")
    text = gzip.decompress(Path("best/table.json.gz").read_bytes()).decode()
    assert ("film" in text, "person" in text) == (False, False)
    rows = pd.DataFrame(json.loads(text)["sets"]["data"]["rows"])
    assert set(rows["age"][rows["split"] == "train"]) == {""}
    assert set(rows["age"][rows["split"] != "train"]) <= {"20-39", "40-59", "60-79", "80 and over"}

    Path("best/table.json.gz").write_bytes(b"")
    assert "table.json.gz is missing, cut off or altered" in jemsweep("evaluate best --data study/labels.csv", 1)


def test_another_set_is_scored_without_the_images_that_the_model_has_seen(records, jemsweep, caplog):
    jemsweep("pull tiny --model cnn --to best")
    rows = stored_table(records, records.read_sweep()).data.rows
    edit_sheet(lambda sheet: sheet[:48])
    jemsweep("evaluate best --data study/labels.csv --predictions p.csv")
    assert set(pd.read_csv("p.csv")["image"]) == set(rows["image"][rows["split"] == "test"]) & set(NAMES[:48])
    assert "is not the data that the model was trained with" in caplog.text
    assert "the model was trained or chosen on them" in caplog.text

    edit_sheet(lambda sheet: sheet[sheet["image"].isin(rows["image"][rows["split"] == "train"])])
    assert "No image of study/labels.csv is left" in jemsweep("calibrate best --data study/labels.csv --to site", 2)


def test_an_added_ood_set_loses_what_the_model_has_seen_and_a_site_its_tested_patients(records, jemsweep):
    jemsweep("pull tiny --model cnn --to best")
    rows, other_sets = stored_table(records, records.read_sweep()).data.rows, PulledModel(Path("best")).other_sets
    assert set(other_sets.ood("all", "study").names) == set(NAMES) - set(rows["image"][rows["split"] != "test"])

    save_pictures(Path("site"), NAMES[:4], first=500)
    sheet = {"image": NAMES[:4], "label": ["ill", "well"] * 2, "patient": list("abbc")}
    pd.DataFrame(sheet).assign(split=["train", "train", "test", "test"]).to_csv("site/labels.csv", index=False)
    assert list(other_sets.to_calibrate_on("site/labels.csv", {}).rows["image"]) == NAMES[:1]


def test_a_label_that_is_now_spelt_otherwise_is_no_correction(tmp_path):
    save_pictures(tmp_path, [f"{('ill', 'Normal', 'normal')[number % 3]}/{name}" for number, name in enumerate(NAMES)])
    data = Data(path=str(tmp_path), size=8)
    begun = prepare(data, kind=UnmendedPreparation)
    assert prepare(data, stored=begun.to_store()).fingerprints == begun.fingerprints


def test_a_sweep_keeps_its_table_when_images_are_added_and_patients_renamed(records):
    save_pictures(Path("study"), ["late.png"], first=500)
    late = pd.DataFrame([{"image": "late.png", "label": "ill", "patient": "new"}])
    edit_sheet(lambda sheet: pd.concat([late, sheet[::-1].assign(patient=sheet["image"])]))
    prepared, record = gathered(records, moved(records)).first, records.read_sweep()
    assert prepared.fingerprints == record.fingerprints
    pd.testing.assert_frame_equal(prepared.to_store().data.rows, stored_table(records, record).data.rows)
    assert prepared.cautions[-1].endswith("has 1 images that the sweep did not begin with. They are not used.")


def test_a_new_reading_rule_does_not_reach_a_stored_sweep(records, monkeypatch):
    labelled = SweepSources.labelled

    def swapped(self, *arguments):
        catalog = labelled(self, *arguments)
        catalog.table["label"] = catalog.table["label"].map({"ill": "well", "well": "ill"})
        return catalog.without(catalog.table.index < 5, "a new rule")

    monkeypatch.setattr(SweepSources, "labelled", swapped)
    assert gathered(records, moved(records)).first.fingerprints == records.read_sweep().fingerprints


def test_a_new_group_is_read_for_the_stored_rows(records):
    edit_sheet(lambda sheet: sheet[::-1])
    rows = gathered(records, moved(records, "data.groups=[site]")).first.data.rows
    assert (
        dict(zip(rows["image"], rows["group site"], strict=True)).items()
        <= pd.read_csv("study/labels.csv").set_index("image")["site"].to_dict().items()
    )
    with pytest.raises(InputError, match="names 'ward'"):
        gathered(records, moved(records, "data.groups=[ward]"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: Path("study/film0.png").unlink(), "lacks 1 of its 60 images: film0.png"),
        (lambda: save_pictures(Path("study"), ["film1.png"], first=900), "lacks 1 of its 60 images: film1.png"),
        (lambda: edit_sheet(lambda sheet: sheet[1:]), "lacks 1 of its 60 images: film0.png"),
        (
            lambda: edit_sheet(lambda sheet: sheet.replace({"label": {"well": "ill", "ill": "well"}})),
            "other labels for 60",
        ),
    ],
    ids=["deleted", "altered", "struck from the sheet", "relabelled"],
)
def test_changed_data_is_refused(records, change, words):
    change()
    with pytest.raises(InputError, match=f"images or labels of data have changed.*{words}.*name=ANOTHER"):
        gathered(records, moved(records))


def test_train_goes_by_its_parents_table(records):
    rename_files(Path("heap"))
    _, inputs = continue_training(records, "cnn", "longer", ["epochs=2", f"data.path={Path('heap').absolute()}"])
    longer = Records(records.store, "longer")
    assert longer.read_sweep().fingerprints == records.read_sweep().fingerprints
    assert (longer.read_sweep().folds, inputs.first.fold_names) == ((), ())


def test_a_lost_table_is_made_again_if_the_data_gives_the_same(original, records, monkeypatch, drive, caplog):
    monkeypatch.undo()
    folder = Path(records.store.address()).parent
    key = records.table_key(records.read_sweep().table)
    content = records.store.read(key)
    records.store.write(key, content[:100])
    drive(moved(records, path=folder / "study/labels.csv"), records.store)
    assert "is missing or damaged" in caplog.text
    assert records.store.read(key) == content


def test_arrays_keep_their_range_when_rows_are_added(drive, sweeps):
    images = np.random.default_rng(0).integers(0, 4000, (40, 8, 8)).astype(np.uint16)
    np.savez("a.npz", images=images, labels=np.arange(40) % 2)
    models = {"cnn": {"method": "classifier", "network": "mlp", "epochs": 1}}
    sweep = tiny_sweep(data={"path": str(Path("a.npz").absolute())}, ood={}, models=models, search={"trials": 1})
    drive(sweep, sweeps)
    before = gathered(Records(sweeps, "tiny"), sweep).first
    np.savez("a.npz", images=np.concatenate([16 * images[:1], images]), labels=np.arange(-1, 40) % 2)
    after = gathered(Records(sweeps, "tiny"), sweep).first
    assert (after.preprocessing.detected_range, after.data.pixels.path) == ((0, 4095), before.data.pixels.path)
