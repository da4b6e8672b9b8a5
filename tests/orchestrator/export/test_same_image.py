"""A model meets an image the same way in its sweep, `evaluate`, `predict`, Python and serving, whatever the format."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from jemsweep import load
from orchestrator.store import open_store
from tests.orchestrator.export.test_pulled import shaded
from tests.samples import save_pictures, tiny_sweep
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.inference.serving import load_served

CNN = {"cnn": {"method": "classifier", "epochs": 2, "batch_size": 16, "lr": 0.01, "warmup": 0}}
COLUMNS = {"image": "Film", "label": "Dx"}


@pytest.fixture
def pulled(drive, jemsweep):
    """Trains on this data, pulls the model to `best`, and returns its recorded metrics."""

    def pulled(data, ood=None):
        sweep = tiny_sweep(data=data, ood=ood or {}, models=CNN, search={"trials": 1})
        (trial,) = drive(sweep, open_store("sweeps"))["trials"]
        jemsweep("pull tiny --model cnn --to best")
        return trial["metrics"]

    return pulled


def save_files(folder, images, labels, suffix):
    """In class folders, with a sheet whose headers are the user's own. Returns the files in the images' order."""
    files = [Path(folder, label, f"{number:03}{suffix}") for number, label in enumerate(labels)]
    for file, image in zip(files, images, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        save_dicom(file, image, 16) if suffix == ".dcm" else Image.fromarray(image).save(file)
    pd.DataFrame({"Film": [file.name for file in files], "Dx": labels}).to_csv(f"{folder}/sheet.csv", index=False)
    return files


@pytest.mark.parametrize(
    ("dtype", "black", "white", "pixel_range", "trained_on"),
    [
        (np.uint8, 0, 255, None, ".png"),
        (np.uint16, 0, 4095, None, ".npz"),
        pytest.param(np.uint16, 0, 65535, None, ".npz", marks=pytest.mark.slow),
        pytest.param(np.uint16, 0, 4095, None, ".tif", marks=pytest.mark.slow),
        pytest.param(np.uint16, 0, 1023, [0, 1023], ".dcm", marks=pytest.mark.slow),
        pytest.param(np.uint16, 0, 1023, [0, 1023], ".npz", marks=pytest.mark.slow),
        pytest.param(np.float32, -1, 1, None, ".npz", marks=pytest.mark.slow),
    ],
)
def test_the_same_image_gives_the_same_probabilities(pulled, jemsweep, dtype, black, white, pixel_range, trained_on):
    shades, labels = shaded(60)
    shades = shades / 255
    if trained_on == ".npz":  # alone, each of these would pass for another scale
        shades[::3] = shades[::3] / 20 if black == 0 else 0.5 + shades[::3] / 2
    images = (black + shades * (white - black)).astype(dtype)
    suffixes = {np.uint8: [".png", ".tif"], np.uint16: [".png", ".tif", ".dcm"], np.float32: [".tif"]}[dtype]
    files = {suffix: save_files(suffix[1:], images, labels, suffix) for suffix in suffixes}
    np.savez("all.npz", images=images, labels=labels)
    path = "all.npz" if trained_on == ".npz" else f"{trained_on[1:]}/sheet.csv"
    metrics = pulled({"path": str(Path(path).absolute()), "size": 8, "pixel_range": pixel_range, "columns": COLUMNS})

    own = jemsweep("evaluate best --predictions own.csv --json")["metrics"]
    assert own["test/loss"] == pytest.approx(metrics["test/loss"], abs=1e-6)
    rows = pd.read_csv("own.csv", dtype={"image": str})
    model = load("best")
    expected = model.predict(images).p_above.to_numpy()
    assert np.allclose(expected[[int(Path(name).stem) for name in rows.image]], rows.p_above, atol=1e-5)
    assert np.ptp(expected) > 0.05

    def by_command(line):
        jemsweep(line)
        return pd.read_csv("p.csv").p_above

    # Another set is scored without the images that the model has seen.
    unseen = sorted(int(Path(name).stem) for name in rows.image)
    np.savez("fewer.npz", images=images[unseen], labels=labels[unseen])
    assert np.allclose(by_command("evaluate best --data fewer.npz --predictions p.csv"), expected[unseen], atol=1e-5)
    ways = {"arrays": model.predict(list(images)).p_above, "npz": by_command("predict best all.npz --out p.csv")}
    for suffix, paths in files.items():
        contents = [path.read_bytes() for path in paths]
        ways[f"{suffix} files"] = model.predict(paths).p_above
        ways[f"{suffix} served"] = load_served("best").predict(pd.DataFrame({"image": contents})).p_above
        ways[f"{suffix} sheet"] = by_command(f"predict best {suffix[1:]}/sheet.csv --out p.csv")
        pd.read_csv(f"{suffix[1:]}/sheet.csv").iloc[unseen].to_csv(f"{suffix[1:]}/fewer.csv", index=False)
        evaluated = by_command(f"evaluate best --data {suffix[1:]}/fewer.csv --predictions p.csv")
        assert np.allclose(evaluated, expected[unseen], atol=1e-5)
    assert [way for way, found in ways.items() if not np.allclose(found, expected, atol=1e-5)] == []


def test_the_digits_model_knows_their_scale_and_so_does_one_of_the_last_release(pulled):
    pulled({"path": "builtin:digits", "classes": [0, 1, 2]})
    digits = load_digits()
    images, labels = digits.images[digits.target < 3], digits.target[digits.target < 3]
    for folder in ("best", Path(__file__).parents[2] / "formats/2f87b67/methods/classifier"):
        for scaled in (images, images.astype(int), images / 16):
            assert (load(folder).predict(scaled).predicted.astype(int) == labels).mean() > 0.95


def test_an_ood_set_is_read_as_the_sweep_read_it_or_else_as_the_model_reads(pulled, jemsweep):
    shades, labels = shaded(60)
    np.savez("all.npz", images=shades.astype(np.uint16) * 4, labels=labels)
    np.save("turned.npy", shades.transpose(0, 2, 1).astype(np.uint16) * 4)
    np.save("deeper.npy", shades.transpose(0, 2, 1).astype(np.uint16) * 8)
    here = Path.cwd()
    ood = {"deeper": {"path": f"{here}/deeper.npy", "pixel_range": [0, 2040]}}
    pulled({"path": f"{here}/all.npz", "pixel_range": [0, 1020]}, ood)
    np.save("own.npy", shades.astype(np.uint16) * 4)
    found = jemsweep("evaluate best --ood a=turned.npy --ood b=deeper.npy --ood own=own.npy --json")["metrics"]
    assert found["test/ood/a/logpx/auroc"] == found["test/ood/b/logpx/auroc"]
    assert found["test/ood/own/logpx/auroc"] == pytest.approx(0.5, abs=0.2)


def test_every_view_gets_a_row_and_a_sheet_needs_no_patients(jemsweep):
    shutil.copytree(Path(__file__).parents[2] / "formats/2f87b67/pulled", "best")
    names = [f"valid/patient{number:05}/study1/view1.jpg" for number in range(4)]
    save_pictures(Path("chexpert"), names)
    views = ["Frontal", "Lateral"] * 2
    pd.DataFrame({"Path": names, "Frontal/Lateral": views}).to_csv("chexpert/valid.csv", index=False)
    pd.DataFrame({"image": names, "patient": ["1", "", "2", "3"]}).to_csv("chexpert/own.csv", index=False)
    counts = jemsweep("predict best chexpert/valid.csv chexpert/own.csv --out p.csv --json")
    assert (counts["images"], counts["unreadable"], counts["skipped"]) == (8, 0, {})
