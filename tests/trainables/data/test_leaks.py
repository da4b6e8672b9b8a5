"""No source image and no patient is on two sides, however the data is split."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.samples import picture, save_pictures
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data.checks.copies import picture_numbers
from trainables.data.dataset import SPLITS
from trainables.data.importers.chexpert import CHEXPERT
from trainables.data.prepare import prepare
from trainables.data.table import ImageTable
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


def save_copy(seed, path, way):
    """Of the picture that `seed` gives: the very file, or one that is resized, compressed or dimmed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(picture(seed, 32))
    if way == "dimmed":
        image = image.point(lambda value: 0.8 * value + 9)
    image.resize((48, 48) if way == "resized" else image.size).save(path, "JPEG" if way == "compressed" else "PNG")


def generated_layout(folder, seed):
    """Patients and pictures that recur anywhere, also across given splits. Returns the source and what each file is."""
    random = np.random.default_rng(seed)
    kind, given = ("folders", "patient folders", "sheet")[seed % 3], [[""], ["train", "test"], SPLITS][seed // 3 % 3]
    truth = {}
    for number in range(150):
        patient = random.integers(200) if number < 100 else number + 100
        split = given[patient % len(given) if random.random() < 0.9 else random.integers(len(given))]
        shown = number if number < 120 else random.integers(120)
        name = f"person{patient}/{number}.png" if kind == "patient folders" else f"person{patient}_{number}.png"
        name = name if kind == "sheet" else f"{split}/{'ab'[patient // 7 % 2]}/{name}".lstrip("/")
        save_copy(
            shown,
            folder / name,
            random.choice(["same", "resized", "compressed", "dimmed"]) if shown != number else "same",
        )
        truth[name] = {"patient": patient, "picture": shown, "label": "ab"[patient // 7 % 2], "split": split}
    truth = pd.DataFrame(truth).T.rename_axis("image")
    if kind != "sheet":
        return Data(path=str(folder), size=16, patient_pattern=r"person\d+" if kind == "folders" else None), truth
    truth.drop(columns=["picture", *([] if given[0] else ["split"])]).to_csv(folder / "labels.csv")
    return Data(path=str(folder / "labels.csv"), size=16), truth


@pytest.mark.parametrize("seed", range(9))
def test_no_layout_puts_a_patient_or_a_picture_in_two_splits(tmp_path, seed):
    data, truth = generated_layout(tmp_path, seed)
    prepared = prepare(data, seed=seed).with_resplits(1, 2)
    rows = prepared.data.rows.join(truth.add_prefix("true "), on="image")
    for column in rows.filter(regex="^split"):
        used = rows[rows[column] != "unused"]
        assert [used.groupby(f"true {kind}")[column].nunique().max() for kind in ("patient", "picture")] == [1, 1]
    assert len(rows) + sum(prepared.data.dropped.values()) == 150
    assert set(truth.index[truth["split"] == "test"]) <= set(rows["image"][rows["split"] == "test"])
    assert bool(prepared.data.dropped) == ("test" in set(truth["split"]))


def test_images_that_are_all_alike_or_blank_are_no_copies():
    images = np.random.default_rng(0).normal(60, 2, (200, 16, 16)).astype(np.uint8)
    images[:, :8] += 120
    images[:20] = 0
    rows = pd.DataFrame({"row": range(200), "digest": [image.tobytes() for image in images]})
    rows["brightness"] = images.mean(axis=(1, 2)) / 255
    pixels = np.asarray(images[:, None]).view(Pixels)
    assert len(set(picture_numbers(ImageTable(rows.assign(mark=rows["digest"]), {}, pixels)))) == 200


def test_many_copies_of_one_picture_and_copies_of_a_flat_one_are_joined(tmp_path):
    for number in range(160):
        save_copy(number, tmp_path / f"{number % 2}/{number}.png", "same")
    for quality in range(60, 95, 5):
        Image.fromarray(picture(0)).save(tmp_path / f"0/0-{quality}.jpg", quality=quality)
    for name in ("flat.png", "flat.bmp"):
        Image.new("L", (32, 32), 90).save(tmp_path / "0" / name)
    assert prepare(Data(path=str(tmp_path), size=16)).data.rows["unit"].nunique() == 161


class Pixels(np.ndarray):
    """Stands for a file of the cache."""

    def __bool__(self):
        return True

    def __getitem__(self, rows):
        return np.asarray(self)[rows]


def test_an_ood_set_loses_the_datas_images(tmp_path):
    for number in range(40):
        save_copy(number, tmp_path / f"films/{number % 2}/{number}.png", "same")
    for number in range(20, 70):
        save_copy(number, tmp_path / f"other/{number}.png", "same" if number < 30 else "resized")
    Image.fromarray(picture(0, 32) // 3).save(tmp_path / "other/70.png")
    made = prepare(Data(path=str(tmp_path / "films"), size=16), {"other": Ood(path=str(tmp_path / "other"))})
    tested = {int(name[2:-4]) for name in made.split("test").images.names}
    kept = {int(name[:-4]) for name in made.ood["other"].rows["image"]}
    assert kept == {*range(40, 71), *(number for number in tested if number >= 30)}
    assert made.ood["other"].dropped == {"it is in the labelled data": 51 - len(kept)}
    with pytest.raises(InputError, match=r"ood\.same cannot be halved.*20 were dropped: it is in the labelled data"):
        prepare(Data(path=str(tmp_path / "films")), {"same": Ood(path=str(tmp_path / "films/0"))})


@pytest.mark.parametrize("multilabel", [True, False])
def test_an_uncertain_label_is_trained_on_but_never_scored(tmp_path, multilabel):
    names = [f"train/patient{number:05}/study1/view1_frontal.jpg" for number in range(90)]
    save_pictures(tmp_path, names)
    sheet = pd.DataFrame(0, range(90), list(CHEXPERT.findings)).assign(Path=names, Edema=[1, 0, -1] * 30)
    sheet.assign(**{"Frontal/Lateral": "Frontal"}).to_csv(tmp_path / "train.csv", index=False)
    classes = ("Edema",) if multilabel else ("none", "Edema")
    prepared = prepare(Data(path=str(tmp_path / "train.csv"), multilabel=multilabel, classes=classes, size=8))

    def labels_of_uncertain(images):
        return {
            int(label)
            for name, label in zip(images.names, images.labels.ravel(), strict=True)
            if names.index(name) % 3 == 2
        }

    scored = {-1} if multilabel else set()
    assert labels_of_uncertain(prepared.training().train) == {1}
    assert labels_of_uncertain(prepared.split("test").images) == scored
    for trial in ({}, {"repeat": 1}, {"fold": 2}):
        assert labels_of_uncertain(prepared.with_resplits(1, 2).for_trial(**trial).training().val.images) == scored


def test_no_fold_trains_on_chexperts_validation_images(tmp_path):
    for part, (stem, folder) in enumerate({"train": "train", "valid": "valid", "test_labels": "test"}.items()):
        names = [f"{folder}/patient{part}{number:04}/study1/view1_frontal.jpg" for number in range(12)]
        save_pictures(tmp_path, names, 12 * part)
        sheet = pd.DataFrame(0, range(12), list(CHEXPERT.findings)).assign(Path=names, Edema=[1, 0] * 6)
        sheet.to_csv(tmp_path / f"{stem}.csv", index=False)
    rows = prepare(Data(path=str(tmp_path), size=8)).with_resplits(k=2).data.rows
    splits = rows[rows["image"].str.startswith("valid/")].filter(regex="^split")
    assert set(splits.to_numpy().ravel()) == {"val", "unused"}


@pytest.mark.parametrize(("name", "split"), [("holdout", "test"), ("held_out", "test"), ("eval", "val")])
def test_a_sheet_that_is_set_aside_by_another_name_is_not_trained_on(tmp_path, name, split):
    sheet = pd.DataFrame({"image": [f"{number}.png" for number in range(40)], "label": ["ill", "well"] * 20})
    paths = str(tmp_path / "train.csv"), str(tmp_path / f"{name}.csv")
    sheet[:30].to_csv(paths[0], index=False)
    sheet[30:].to_csv(paths[1], index=False)
    rows = prepare(Data(path=paths), labels_only=True).data.rows
    assert set(rows["image"][rows["split"] == split]) == set(sheet["image"][30:])


def test_folders_that_are_in_every_given_split_ask_whether_they_are_patients(tmp_path):
    sides = [f"{split}/{label}" for split in ("train", "test") for label in ("ill", "normal")]
    save_pictures(tmp_path, [f"{side}/site{number}/0.png" for side in sides for number in range(10)])
    with pytest.raises(InputError, match=r"site0.*patient_pattern: '\.\+/\.\+'"):
        prepare(Data(path=str(tmp_path), size=8))
    assert len(prepare(Data(path=str(tmp_path), size=8, patient_pattern=".+/.+")).data.rows) == 40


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
