"""No source image and no patient is on two sides, however the data is split."""

import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from tests.samples import picture, save_pictures
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data.prepare import prepare
from trainables.errors import InputError
from trainables.settings.sources import DIGITS, Data, Ood, Shares

OOD = {
    "blurred": Ood(blur=1),
    "noisy": Ood(noise=0.1, limit=12),
    "rare": Ood(classes=("rare",)),
    "rare_blurred": Ood(classes=("rare",), blur=1, use="test"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    save_pictures(made := tmp_path_factory.mktemp("films"), [f"{number}.png" for number in range(240)])
    return made


def sheet_in(folder, seed, given):
    """Patients with several images, of several classes."""
    random = np.random.default_rng(seed)
    patients = random.integers(0, 110, 240)
    labels = random.choice(["ill", "well", "rare"], 240, p=[0.4, 0.4, 0.2])
    sheet = pd.DataFrame({"image": [f"{number}.png" for number in range(240)], "label": labels, "patient": patients})
    if given:
        sheet["split"] = np.array(["train", "train", "train", *given])[patients % (3 + len(given))]
    sheet.to_csv(path := folder / f"{seed}-{len(given)}.csv", index=False)
    return str(path), sheet.set_index("image")["patient"]


@pytest.mark.parametrize("given", [(), ("test",), ("val", "test")])
@pytest.mark.parametrize("seed", range(3))
def test_no_patient_is_on_two_sides(folder, seed, given):
    path, patient_of = sheet_in(folder, seed, given)
    searched = prepare(Data(path=path, size=8, split=Shares(val=0.2, test=0.2)), OOD, seed)
    validated = set()
    for repeat, fraction in ((0, 1), (1, 1), (2, 0.5)):
        data = searched.with_resplits(2).for_trial(repeat).training(fraction)
        test = searched.split("test")
        sides = [[data.train], [data.val.images, *data.val.ood.values()], [test.images, *test.ood.values()]]
        patients = [{patient_of[name] for images in side for name in images.names} for side in sides]
        assert not any(one & other for one, other in combinations(patients, 2))
        assert list(data.val.ood["blurred"].names) == list(data.val.images.names)
        assert len(data.val.ood["noisy"]) == 6
        assert len(data.val.ood["rare"]) > 0
        validated.add(frozenset(data.val.images.names))
    assert len(validated) == (1 if "val" in given else 3)


def test_a_repeats_copies_are_of_its_own_validation_images():
    val = prepare(Data(path=DIGITS), {"noisy": Ood(noise=0.02)}).with_resplits(1).for_trial(1).training().val
    assert np.abs(val.ood["noisy"].take(slice(None)).astype(int) - val.images.take(slice(None))).max() < 15


def test_an_ood_set_that_holds_training_images_is_warned_of(tmp_path):
    save_pictures(tmp_path / "films", [f"{number % 2}/{number}.png" for number in range(40)])
    shutil.copytree(tmp_path / "films/0", tmp_path / "other")
    made = prepare(Data(path=str(tmp_path / "films")), {"other": Ood(path=str(tmp_path / "other"))})
    assert "20 of the 20 images of the OOD set other are identical to images of the data, 14 of" in made.cautions[-1]


@pytest.mark.parametrize("named", [0, 2])
def test_an_anonymisers_placeholder_is_no_patient(tmp_path, named):
    for number in range(40):
        (path := tmp_path / f"{number % 2}/{number}.dcm").parent.mkdir(exist_ok=True)
        save_dicom(path, picture(number).astype(np.uint16), 12, PatientID=str(number) if number < named else "Anon")
    if named:
        with pytest.raises(InputError, match=r"One patient has 38 of the 40 images.*patient_pattern.*Anon"):
            prepare(Data(path=str(tmp_path)))
    else:
        placeholder, by_image = prepare(Data(path=str(tmp_path))).cautions
        assert placeholder.endswith("placeholder: Anon.")
        assert "the split is by image" in by_image
