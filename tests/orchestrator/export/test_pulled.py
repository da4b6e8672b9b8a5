import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jemsweep import evaluate, load, sample
from jemsweep.models import explain
from orchestrator.store import open_store
from tests.samples import picture, tiny_sweep
from tests.trainables.data.decoding.test_pixels import GREY, TWELVE, save_dicom
from trainables.inference import predict

JEM = {"method": "jem", "epochs": 6, "batch_size": 16, "lr": 3e-3, "recipe": "informed", "network": {"dropout": 0.1}}


def shaded(count, first_seed=0):
    """Bright above, or bright below."""
    images = np.stack([picture(seed, 8) // 2 for seed in range(first_seed, first_seed + count)])
    images[0::2, :4] += 100
    images[1::2, 4:] += 100
    return images, np.array(["above", "below"])[np.arange(count) % 2]


@pytest.fixture(scope="module")
def trained(drive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    np.savez(folder / "own.npz", **dict(zip(("images", "labels"), shaded(400), strict=True)))
    sweep = tiny_sweep(
        data={"path": str(folder / "own.npz")},
        ood={},
        models={"jem": JEM},
        search={"trials": 1, "objective": "val/loss"},
    )
    drive(sweep, open_store(str(folder / "sweeps")))
    return folder / "sweeps"


@pytest.fixture
def best(trained, jemsweep):
    jemsweep(f"pull tiny --model jem --to best --store {trained}")


def test_files_of_every_kind_get_a_row_each(jemsweep, best, monkeypatch):
    (folder := Path("new")).mkdir()
    Image.fromarray(GREY).save(folder / "8.png")
    Image.fromarray(GREY.astype(np.uint16) * 257).save(folder / "16.png")
    save_dicom(folder / "plain.dcm", TWELVE, 12)
    save_dicom(folder / "inverted.dcm", 4095 - TWELVE, 12, "MONOCHROME1")
    (folder / "cut.png").write_bytes((folder / "8.png").read_bytes()[:60])
    (folder / "notes.docx").write_text("no image")
    shutil.copy(folder / "8.png", "=cmd.png")
    np.save("stack.npy", np.stack([GREY, GREY]))
    monkeypatch.setattr(predict, "CHUNK", 3)

    counts = jemsweep("predict best new =cmd.png stack.npy gone.png --out p.csv --json")
    assert (counts["images"], counts["unreadable"], counts["skipped"]) == (9, 2, {"not an image file": 1})
    rows = pd.read_csv("p.csv", index_col="image")
    scores = ["msp", "logpx", "mass", "entropy", "knn", "mahalanobis", "residual", "pca", "combined"]
    assert list(rows) == ["predicted", "p_above", "p_below", *scores, "review", "reason"]
    broken = rows.loc[["new/cut.png", "gone.png"]]
    assert broken.review.all() & broken.reason.str.startswith("unreadable").all() & broken.predicted.isna().all()
    same = rows.drop(broken.index)
    assert {"'=cmd.png", "stack.npy:1", "new/inverted.dcm"} < set(same.index)
    assert np.ptp(same[["p_above", "logpx"]].to_numpy(), axis=0).max() < 0.01
    assert load("best").predict((folder / "plain.dcm").read_bytes()).p_above[0] == pytest.approx(
        same.p_above["new/plain.dcm"], abs=1e-5
    )

    assert "None of the images" in jemsweep("predict best gone.png --out p.csv", 1)
    assert "one of the inputs" in jemsweep("predict best stack.npy --out stack.npy", 2)
    Path("empty").mkdir()
    assert "no image in empty" in jemsweep("predict best empty --out p.csv", 2)


def test_review_takes_the_share_asked_for_and_the_users_own_thresholds(jemsweep, best):
    familiar = shaded(1000, first_seed=1000)[0]
    rows = load("best", review=0.3).predict(familiar)
    assert rows.reason.str.contains("foreign").equals(rows.combined < 0.3)
    assert (rows.combined < 0.3).mean() == pytest.approx(0.3, abs=0.12)
    one_colour = np.stack([np.full((8, 8), level, np.uint8) for level in (0, 128, 255)])
    assert set(load("best", min_confidence=0, min_familiarity=-1e9).predict(one_colour).reason) == {"foreign"}
    own_rule = load("best", min_familiarity=rows.logpx.median()).predict(familiar)
    assert own_rule.reason.str.contains("foreign").equals(rows.logpx < rows.logpx.median())
    assert set(load("best", min_confidence=1, min_familiarity=-1e9).predict(familiar[:9]).reason) == {"unsure"}
    assert set(load("best", min_confidence=0, min_familiarity=1e9).predict(familiar[:9]).reason) == {"foreign"}
    page = Path("best/MODEL_CARD.md").read_text()
    assert all(
        words in page
        for words in ("not a medical device", "`above`, `below`", "| test/auroc |", " to 1.000 |", "(unsure)")
    )
    assert ("network.width=1" in page, "network.depth" in page, "guard" in page) == (True, False, False)

    dropped = load("best", review=0.3, mc_dropout=10).predict(familiar)
    assert (dropped.epistemic < 0).all()
    assert dropped.reason.str.contains("foreign").mean() == pytest.approx(0.3, abs=0.12)
    assert "test/epistemic" in jemsweep("evaluate best --mc-dropout 5 --json")["metrics"]


def test_another_set_is_matched_by_its_classes_names(jemsweep, best):
    images, labels = shaded(30, first_seed=2000)
    renamed = np.where(labels == "above", "Above", "BELOW")
    np.savez("other.npz", images=images[::-1], labels=np.concatenate([["aardvark"] * 4, renamed[::-1][4:]]))
    np.save("flat.npy", np.full((5, 20, 20), 128, np.uint8))
    found = jemsweep("evaluate best --data other.npz --ood flat=flat.npy --predictions p.csv --json")["metrics"]
    assert (found["test/accuracy"], "test/ood/flat/logpx/auroc" in found) == (1, True)
    assert [row["label"] for row in csv.DictReader(Path("p.csv").read_text().splitlines())] == list(labels[::-1][4:])
    np.savez("other.npz", images=images, labels=np.arange(30) % 2)
    assert "none of the model's classes" in jemsweep("evaluate best --data other.npz", 2)
    for written in ("0=above --labels 1=below", "0=above,1=below", "{0:above,1:below}"):
        assert jemsweep(f"evaluate best --data other.npz --labels {written} --json")["metrics"]["test/accuracy"] == 1
    assert evaluate("best", data="other.npz", labels={1: "above", 0: "below"})["test/accuracy"] == 0
    assert jemsweep("calibrate best --data other.npz --labels 0=above,1=below --to here --json")["images"] == 30
    assert "THEIRS=OURS" in jemsweep("evaluate best --data other.npz --labels above", 2)
    assert "Name that set with --data" in jemsweep("evaluate best --labels 0=above", 2)
    assert "NAME=PATH" in jemsweep("evaluate best --ood flat.npy", 2)


def test_a_jem_draws_images_of_the_class_asked_for(jemsweep, best):
    model = load("best").model
    for name, sign in (("above", 1), ("below", -1)):
        drawn = model.sample(20, name)
        assert (sign * (drawn[:, :, :4] - drawn[:, :, 4:]).mean(dim=(1, 2, 3)) > 0).float().mean() >= 0.9
    jemsweep("sample best --count 3 --steps 2")
    width, height = Image.open("samples.png").size
    assert sample("best", "same.png", count=3, steps=2).read_bytes() == Path("samples.png").read_bytes()
    assert 2 * width == 3 * height
    assert "Did you mean 'above'" in jemsweep("sample best --class abov", 2)

    files = jemsweep("sample best --count 3 --out drawn/at-0.5 --json")["files"]
    assert sorted(map(str, Path("drawn/at-0.5").iterdir())) == files
    assert "Cannot write" in jemsweep("sample best --out samples.png/more", 2)
    assert {Image.open(file).size for file in files} == {(8, 8)}
    assert list(load("best").predict(files).predicted) == [Path(file).name.split("-")[0] for file in files]


def test_explain_changes_an_image_until_predict_names_the_class(jemsweep, best):
    np.save("two.npy", shaded(2, first_seed=3000)[0])
    above, below = explain("best", "two.npy", name="below", probability=0.6)
    assert (above.reached, above.before < 0.5, above.size > 0, below.size) == (True, True, True, 0)
    assert load("best").predict(above.changed).p_below[0] == pytest.approx(above.after, abs=1e-4)
    assert above.difference[0, :4].mean() < 0 < above.difference[0, 4:].mean()

    said = jemsweep("explain best two.npy --class below --probability 0.999999999999999 --out why.png")
    assert "two.npy:0: not reached" in said
    assert Image.open("why.png").height > 400
    assert "one of the inputs" in jemsweep("explain best why.png --class below --out why.png", 2)
    assert "Cannot read gone.png" in jemsweep("explain best gone.png --class below --out why.png", 2)
    np.save("many.npy", shaded(65)[0])
    assert "from 1 to 64 images" in jemsweep("explain best many.npy --class below --out why.png", 2)
