"""Sets whose classes differ in something beside the disease raise an alarm, and honest ones raise none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.samples import picture
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data.checks.alarms import ALARMING, LEAD, PREDICTS
from trainables.data.checks.border import border_features
from trainables.data.checks.guessing import Sample, indicators
from trainables.data.checks.shortcuts import image_shortcuts
from trainables.data.dataset import ImageSet, PixelFile
from trainables.data.importers.arrays import Arrays
from trainables.data.importers.catalog import table_of
from trainables.data.importers.files import Files
from trainables.data.prepare import prepare
from trainables.data.table import ImageTable
from trainables.settings.sources import Data

PICTURES = np.stack([picture(seed) for seed in range(300)])
SICK = np.arange(300) % 2


@pytest.fixture
def checked(tmp_path):
    """The checks of these images, which are files in `tmp_path` if it has any."""

    def checked(images, labels, **columns):
        images.tofile(tmp_path / "pixels")
        rows = table_of(list(map(str, range(len(images)))), label=labels, **{"split": "train"} | columns)
        rows = rows.assign(row=rows.index, unit=rows.get("unit", rows["image"]))
        table = ImageTable(rows, {}, PixelFile(tmp_path / "pixels", images[:, None].shape))
        pictures = Files(tmp_path) if (tmp_path / "0").exists() else Arrays("", {"": images}, None)
        classes = "abc" if "findings" in rows else sorted(set(rows["label"]))
        return image_shortcuts(table, pictures, tuple(classes))

    return checked


def painted(which, *places, value=255):
    """The chosen pictures have one of these places filled, by turns."""
    images = PICTURES.copy()
    for turn, number in enumerate(np.flatnonzero(which)):
        images[number][places[turn % len(places)]] = value
    return images


def alarming(found):
    return [name for name, one in found.items() if one["alarm"]]


PADDED = [painted(SICK, np.s_[:2], value=value) for value in (0, 255)]
BORDERS = {
    "a marker": painted(SICK, np.s_[3:5, 3:5]),
    "a marker on most": painted(SICK & (np.arange(300) % 10 > 1), np.s_[3:5, 3:5]),
    "a marker anywhere": painted(SICK, *(np.s_[edge, at : at + 2] for edge in (0, -1) for at in range(30))),
    "padding on either side": painted(SICK, np.s_[:2], np.s_[:, :2], value=0),
    "black or white padding": np.where(np.arange(300)[:, None, None] % 4 == 1, *PADDED),
    "writing further in": painted(SICK, np.s_[2:4, 12:20:2]),
}


@pytest.mark.parametrize("name", BORDERS)
def test_a_border_that_gives_the_class_away_raises_an_alarm(checked, name):
    found = checked(BORDERS[name][:120], SICK[:120])
    assert alarming(found) == ["border"]
    assert found["files"]["auroc"] == 0.5


def test_a_disease_in_the_centre_raises_none_and_nor_do_the_test_images(checked):
    assert not alarming(checked(painted(SICK, np.s_[8:24, 8:24]), SICK))
    split = np.where(np.arange(300) < 240, "test", "train")
    assert not alarming(checked(painted(SICK & (split == "test"), np.s_[:2]), SICK, split=split))


def test_a_patients_own_images_do_not_predict_each_other(checked):
    patients = np.arange(300) // 3
    assert checked(PICTURES[patients], patients % 2, unit=patients)["border"]["auroc"] < 0.65
    assert checked(PICTURES[patients], patients % 2)["border"]["alarm"]


def test_the_worst_class_or_finding_counts(checked):
    labels = np.arange(300) % 4
    found = checked(painted(labels == 2, np.s_[:2]), labels)["border"]
    assert found == {"auroc": 1.0, "alarm": True, "class": "2"}

    findings = np.array(["000", "100", "01?", "001"])[labels]
    assert checked(painted(labels == 2, np.s_[:2]), "", findings=findings)["border"]["class"] == "b"
    healthy_apart = checked(painted(labels == 0, np.s_[:2]), "", findings=findings)["border"]
    assert healthy_apart == {"auroc": 1.0, "alarm": True, "class": None}


def saved(kind="PNG", change=lambda values, _: values, **options):
    return lambda path, number: Image.fromarray(change(PICTURES[number], number)).save(path, kind, **options)


def as_dicom(**tags):
    return lambda path, number: save_dicom(path, PICTURES[number], 8, **tags)


FILES = {
    "format": (saved(), saved("WEBP")),
    "JPEG quality": (saved("JPEG", quality=90), saved("JPEG", quality=85)),
    "width": (saved(), saved(change=lambda values, n: np.tile(values, 2)[:, : 30 + 4 * (n % 4 // 2)])),
    "bit depth": (saved(), saved(change=lambda values, _: values * np.uint16(257))),
    "colour mode": (saved(), saved(change=lambda values, _: np.dstack([values] * 3))),
    "DICOM tag StationName": (as_dicom(StationName="north"), as_dicom(StationName="south")),
    None: (as_dicom(PatientSex="F", PatientAge="020Y"), as_dicom(PatientSex="M", PatientAge="080Y")),
}


@pytest.mark.parametrize("by", FILES)
def test_files_that_give_the_class_away_are_named_and_the_patients_tags_are_not_read(checked, tmp_path, by):
    for number in range(40):
        FILES[by][SICK[number]](tmp_path / str(number), number)
    found = checked(PICTURES[:40], SICK[:40])["files"]
    assert (found["alarm"], found["by"]) == (bool(by), by)


@pytest.mark.parametrize(("patients", "share", "each"), [(10, 0.5, 1), (30, 0.5, 1), (16, 0.5, 8), (100, 0.04, 1)])
def test_shuffled_labels_raise_no_alarm_on_small_sets_or_rare_findings(patients, share, each):
    """Each of the five sets has 20 shuffles, as findings. The AUROC alone would raise some."""
    random, guesses = np.random.default_rng(0), []
    for _ in range(5):
        chosen = random.choice(300, patients, replace=False).repeat(each)
        truth = np.array([random.permutation(patients) < share * patients for _ in range(20)], np.int8).T
        sample = Sample.of(truth.repeat(each, axis=0), chosen, 1000)
        guesses += sample.from_features(border_features(ImageSet.of(PICTURES[chosen, None])))
        guesses += sample.from_features(indicators(pd.Series(chosen % 3)))
    assert not any(guess.reaches(PREDICTS) for guess in guesses)
    assert any(guess.auroc >= PREDICTS for guess in guesses)


def test_a_sample_of_many_images_is_bounded_and_still_meets_a_rare_finding():
    random = np.random.default_rng(0)
    truth = (random.random((200_000, 2)) < (0.5, 0.0005)).astype(np.int8)
    sample = Sample.of(truth, np.arange(200_000), 1000)
    assert len(sample.rows) < 2000
    assert sample.weights.sum() == pytest.approx(200_000, rel=0.1)
    assert [guess.reaches(ALARMING) for guess in sample.from_features(sample.truth[:, 1:])] == [False, True]


def test_the_alarm_is_stored_with_the_table(tmp_path):
    np.savez(path := tmp_path / "marked.npz", images=BORDERS["a marker"][:60], labels=SICK[:60])
    first = prepare(data := Data(path=str(path)))
    assert first.cautions[-1].startswith(LEAD)
    assert prepare(replace(data, size=16), stored=first.to_store()).shortcuts == first.shortcuts
    assert prepare(data, labels_only=True).shortcuts["border"] == {"auroc": None, "alarm": False, "class": None}
