"""Few labels, and images without any: which are trained on, and that nothing scored is among them."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.samples import CLASSIFIER, picture
from trainables.data import cache
from trainables.data.dataset import ImageSet
from trainables.data.prepare import prepare
from trainables.data.table import DECODED, SweepTable
from trainables.errors import InputError
from trainables.settings.seen import seen_sets
from trainables.settings.sources import UNLABELLED, Data, External, Ood, Unlabelled


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """Writes a sheet of the pictures with these numbers. A negative one is a smaller copy."""
    folder = tmp_path_factory.mktemp("films")

    def sheet(name, numbers, **columns):
        for number in numbers:
            image = Image.fromarray(picture(abs(number), 32))
            (image.resize((24, 24)) if number < 0 else image).save(folder / f"{number}.png")
        pd.DataFrame({"image": [f"{number}.png" for number in numbers], **columns}).to_csv(folder / name, index=False)
        return str(folder / name)

    return sheet


@pytest.fixture(scope="module")
def data(sheet):
    """Patients with two images each: p0 to p29 for training, p30 to p39 for validation, and the rest for the test."""
    patients = np.arange(100) // 2
    labels = np.where(patients % 10 == 3, "rare", np.where(patients % 2, "ill", "well"))
    splits = np.select([patients < 30, patients < 40], ["train", "val"], "test")
    return Data(
        path=sheet("data.csv", range(100), label=labels, patient=[f"p{n}" for n in patients], split=splits), size=16
    )


def pixels_of(images):
    return {image.tobytes() for image in images.take(slice(None))}


def test_labelled_patients_are_nested_and_show_every_class(data):
    prepared, smaller = prepare(data), set()
    whole = prepared.training()
    assert whole.unlabelled is None
    for patients in (3, 4, 11, 29):
        few = prepared.training(labelled=patients)
        assert (len(set(few.train.patients)), len(few.train), set(few.train.labels)) == (
            patients,
            2 * patients,
            {0, 1, 2},
        )
        assert smaller < (smaller := set(few.train.names))
        assert pixels_of(few.unlabelled) == pixels_of(whole.train) - pixels_of(few.train)
        assert few.epoch_images == len(whole.train)
    assert set(prepare(data, seed=1).training(labelled=11).train.names) != set(prepared.training(1, 11).train.names)
    assert len(prepared.training(labelled=1000).train) == len(whole.train)
    with pytest.raises(InputError, match=r"data.labelled is 2, .* at least 3"):
        prepare(replace(data, labelled=2), labels_only=True)


def test_nothing_tells_the_hidden_labels(data):
    few = prepare(replace(data, labelled=5)).training()  # as the baselines get it
    assert (len(few.train), set(few.unlabelled.labels)) == (10, {-1})
    assert not any(name.endswith(".png") for name in few.unlabelled.names)
    assert list(few.unlabelled.rows) != sorted(few.unlabelled.rows)


def test_few_patients_show_a_finding_that_comes_only_with_a_rarer_one(sheet):
    findings = ["B|C" if n % 9 == 0 else "C" if n % 2 else "No Finding" for n in range(60)]
    findings[7], findings[8] = "A", "A|B"
    splits = ["train"] * 40 + ["val", "test"] * 10
    data = Data(path=sheet("findings.csv", range(60), label=findings, split=splits), size=8, multilabel=True)
    labels = prepare(data).training(labelled=4).train.labels
    assert len(labels) == 4
    assert (labels.max(axis=0).tolist(), labels.min(axis=0).tolist()) == ([1, 1, 1], [0, 0, 0])


@pytest.fixture(scope="module")
def sets(data, sheet):
    more = {
        **{number: f"new{number}" for number in range(200, 210)},
        **{210: "p0", 211: "p29", 212: "p30", 213: "p45", 214: "c0"},
        **{-90: "alias", 215: "alias", -70: "", -2: "other name", 216: "other name", -300: "", 400: ""},
    }
    unlabelled = Unlabelled(path=sheet("more.csv", list(more), patient=[name or f"x{n}" for n, name in more.items()]))
    ood = {"far": Ood(path=sheet("far.csv", range(300, 310)), invert=True, use="test")}
    clinic = sheet("clinic.csv", range(400, 404), label=["ill", "well"] * 2, patient=["c3", "c2", "c1", "c0"])
    return {"data": replace(data, unlabelled=unlabelled), "ood": ood, "tests": {"clinic": External(path=clinic)}}


@pytest.fixture(scope="module")
def prepared(sets):
    return prepare(**sets).with_resplits(k=2)


def test_what_is_scored_is_dropped_and_counted(prepared):
    more = prepared.sets[UNLABELLED]
    assert list(more.rows["image"]) == [f"{number}.png" for number in (*range(200, 212), 216)]
    assert more.dropped == {
        "a copy of it is in the test split": 1,
        "its patient is in the test split": 2,
        "a copy of it is in the val split": 1,
        "its patient is in the val split": 1,
        "a copy of it is in ood.far": 1,
        "a copy of it is in tests.clinic": 1,
        "its patient is in tests.clinic": 1,
        "a copy of it is in the train split": 1,
    }
    assert any("held images of ood.far" in caution for caution in prepared.cautions)


def test_a_fold_leaves_out_the_unlabelled_images_of_its_validation_patients(prepared):
    digests = prepared.sets[UNLABELLED].rows.set_index("image")["digest"]
    for fold in (1, 2):
        data = prepared.for_trial(fold=fold).training(labelled=5)
        assert not pixels_of(data.unlabelled) & pixels_of(data.val.images)
        assert len(data.unlabelled) > data.hidden > 0
        for more, of_its_patient in (("210.png", "0.png"), ("211.png", "58.png"), ("216.png", "2.png")):
            assert (digests[more] in data.unlabelled.names) == (of_its_patient not in data.val.images.names)


def test_they_are_found_again_and_bar_a_later_set_that_holds_them(prepared, sets, sheet):
    stored = SweepTable.unpack(prepared.to_store().packed())
    again = prepare(**sets, stored=stored)
    assert again.fingerprints == prepared.fingerprints
    assert list(again.for_trial(fold=1).training().unlabelled.names) == list(
        prepared.for_trial(fold=1).training().unlabelled.names
    )
    later = {"late": Ood(path=sheet("late.csv", [-200, 500, 501, 502]), use="test")}
    with pytest.raises(InputError, match=r"ood.late cannot be added.* 1 images.*200.png"):
        prepare(**sets | {"ood": sets["ood"] | later}, stored=stored)


@pytest.mark.parametrize("cropped", ["data", "more"])
def test_a_picture_is_known_by_its_middle(tmp_path, cropped):
    """As an archive has the whole X-rays from which MedMNIST's were cut. Half are wide, and half are tall."""

    def saved(name, numbers):
        pictures = []
        for number in numbers:
            whole, margin = Image.fromarray(picture(number, 64)), 6 + number % 11
            box = (margin, 0, 64 - margin, 64) if number % 2 else (0, margin, 64, 64 - margin)
            pictures.append(whole.resize((24, 24), box=box if name == cropped else None))
        np.savez(path := tmp_path / f"{name}.npz", images=np.stack(pictures), labels=np.array(numbers) % 2)
        return str(path)

    data = Data(path=saved("data", range(60)), unlabelled=Unlabelled(path=saved("more", range(40, 80))))
    more = prepare(data).sets[UNLABELLED]
    assert (len(more.rows), sum(more.dropped.values())) == (20, 20)


def test_no_image_is_decoded_twice_when_some_are_dropped(sets, prepared, monkeypatch, tmp_path):
    monkeypatch.setenv("JEMSWEEP_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "fitted", fitted := Mock(wraps=cache.fitted))
    more = prepare(**sets).sets[UNLABELLED]
    assert fitted.call_count == 100 + 10 + 10 + 4 + 22  # the data, an OOD set, its inversion, the clinic, the others
    monkeypatch.setenv("JEMSWEEP_CACHE", str(tmp_path / "empty"))
    anew = prepare(**sets, stored=prepared.to_store()).sets[UNLABELLED]
    assert np.array_equal(more.images().take(slice(None)), anew.images().take(slice(None)))
    assert more.rows[DECODED].equals(anew.rows[DECODED])


def test_a_set_of_which_nothing_is_left_is_refused(data):
    with pytest.raises(InputError, match=r"No image of data.unlabelled is left.* 20 were dropped"):
        prepare(replace(data, unlabelled=Unlabelled(path=data.path)))


def test_pooled_sets_give_their_images_in_the_order_asked_for():
    first, second = (ImageSet.of(np.arange(start, start + 4).reshape(4, 1, 1, 1)) for start in (0, 10))
    pooled = ImageSet.pooled([first.subset(np.array([3, 1])), second])
    assert pooled.take(np.array([5, 0, 2, 1, 3])).ravel().tolist() == [13, 3, 10, 1, 11]


def test_a_set_is_seen_if_the_outliers_share_any_of_its_alterations():
    ood = {"turned": Ood(rotate=90, invert=True), "inverted": Ood(invert=True), "cropped": Ood(crop=0.5)}
    assert seen_sets(ood | {"far": Ood(path="far")}, SimpleNamespace(seen_alterations={"rotate", "crop"})) == [
        "turned",
        "cropped",
    ]
    assert seen_sets(ood, CLASSIFIER) == []
