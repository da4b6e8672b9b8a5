"""Folders and arrays, all the way to decoded splits."""

import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.samples import picture, save_pictures
from trainables.data import cache
from trainables.data.decoding import preprocess
from trainables.data.overview import overview
from trainables.data.prepare import prepare
from trainables.errors import InputError
from trainables.settings.sources import DIGITS, Data, Ood

NAMES = [
    f"{label}/{label}{patient}_{view}.png" for label in ("ill", "well") for patient in range(10) for view in (1, 2)
]
IMAGES, LABELS = np.stack([picture(seed, 8) for seed in range(40)]), np.arange(40) % 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JEMSWEEP_CACHE", str(tmp_path / "cache"))
    save_pictures(tmp_path / "data", NAMES)
    return tmp_path / "data"


@pytest.fixture
def decodings(monkeypatch):
    """The files that are read for their pixels."""
    seen, read = [], preprocess.read_picture
    monkeypatch.setattr(preprocess, "read_picture", lambda path, *ranges: seen.append(path) or read(path, *ranges))
    return seen


def prepared(path, ood=None, **data):
    return prepare(Data(path=str(path), **{"size": 8, "channels": 1} | data), ood)


def test_class_folders_with_clutter_are_split_by_patient(folder):
    for clutter in (".DS_Store", "ill/._ill0_1.png", "ill/Thumbs.db", "__MACOSX/ill/a.png", "ill/notes.txt"):
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_text("clutter")
    made = prepared(folder, patient_pattern=r"[a-z]+\d+")
    seen = overview(made)
    assert (seen["per_class"], seen["patients"], seen["dropped"]) == (
        {"ill": 20, "well": 20},
        20,
        {"not an image file": 1},
    )
    assert sum(split["patients"] for split in seen["splits"].values()) == 20
    assert not made.cautions
    train = made.training().train
    for name, label, pixels in zip(train.names, train.labels, train.take(slice(None)), strict=True):
        assert made.classes[label] == name.split("/")[0]
        assert np.abs(pixels[0] - np.asarray(Image.open(folder / name).resize((8, 8), 2), dtype=int)).max() <= 1


def test_no_patients_and_a_tiny_class_are_said(folder):
    save_pictures(folder, ["rare/only.jpg"])
    Image.fromarray(picture(99)).save(folder / "rare/only.jpg")
    no_patients, tiny = prepared(folder).cautions
    assert "names no patients" in no_patients
    assert "'rare' is too small" in tiny


def test_given_splits_are_kept_but_for_what_a_later_one_has(tmp_path):
    names = [
        f"{part}/{label}/{label}{part}{n}_1.png"
        for part in ("train", "Valid", "test")
        for label in "ab"
        for n in (0, 1)
    ]
    save_pictures(tmp_path, [*names, "test/a/atrain0_2.png", "test/a/aValid0_2.png"])
    shutil.copy(tmp_path / "train/b/btrain0_1.png", tmp_path / "test/b/copy_1.png")
    made = prepared(tmp_path, patient_pattern="^[^_]+")
    assert [split["images"] for split in overview(made)["splits"].values()] == [2, 3, 7]
    assert made.data.dropped == {"its patient is in a later split too": 2, "a copy of it is in a later split": 1}
    assert made.cautions == []


def test_unreadable_images_are_listed_together_or_skipped_without_moving_the_others(folder):
    before = prepared(folder).data.rows.set_index("image")["split"]
    (folder / NAMES[0]).write_bytes(b"")
    (folder / NAMES[1]).write_bytes((folder / NAMES[1]).read_bytes()[:90])
    with pytest.raises(InputError, match=r"(?s)2 of 40.*ill0_1.png: the file is empty.*ill0_2.png: it is cut off"):
        prepared(folder)
    made = prepared(folder, skip_unreadable=True)
    assert made.data.dropped == {"unreadable": 2}
    assert made.data.rows.set_index("image")["split"].equals(before[2:])


def test_images_are_decoded_once_wherever_they_lie_until_one_changes(folder, decodings, tmp_path):
    first = prepared(folder)
    assert prepared(shutil.copytree(folder, tmp_path / "moved")).fingerprints == first.fingerprints
    assert len(decodings) == 40
    Image.new("L", (16, 16), 77).save(folder / NAMES[0])
    changed = prepared(folder)
    assert changed.fingerprints != first.fingerprints
    assert (changed.data.pixels[np.array([0])] == 77).all()


def test_an_interrupted_build_goes_on(folder, decodings, monkeypatch):
    fit = cache.fitted

    def interrupted(*arguments):
        if len(decodings) > 25:
            raise KeyboardInterrupt
        return fit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(cache, "fitted", interrupted)
        with pytest.raises(KeyboardInterrupt):
            prepared(folder)
    decodings.clear()
    assert prepared(folder).data.pixels[np.arange(40)].min() > 0
    assert len(decodings) == 15


def test_grey_pictures_take_one_channel_even_when_stored_as_rgb(tmp_path):
    grey = np.stack([IMAGES] * 3, axis=3)
    for images, channels in ((grey, 1), (grey * np.array([1, 1, 0], dtype=np.uint8), 3)):
        np.savez(tmp_path / "a.npz", images=images, labels=LABELS)
        assert prepare(Data(path=str(tmp_path / "a.npz"))).training().train.shape == (channels, 8, 8)


def test_a_set_travels_without_its_pixels(folder):
    train = prepared(folder, size=256).training().train
    expected = train.take(slice(3))
    assert len(sent := pickle.dumps(train)) < 10_000
    assert (pickle.loads(sent).take(slice(3)) == expected).all()


def test_labels_only_needs_no_image_and_gives_the_same_split(folder):
    (folder / "labels.csv").write_text("image,label\n" + "".join(f"{name},{name[0]}\n" for name in NAMES))
    whole = prepared(folder / "labels.csv").data.rows
    shutil.rmtree(folder / "ill")
    assert prepare(Data(path=str(folder / "labels.csv")), labels_only=True).data.rows["split"].equals(whole["split"])


def test_an_arrays_split_does_not_depend_on_its_order(tmp_path):
    tests = []
    for order in (np.arange(40), np.random.default_rng(0).permutation(40)):
        np.savez(tmp_path / "a.npz", images=IMAGES[order], labels=LABELS[order, None])
        tests.append({image.tobytes() for image in prepared(tmp_path / "a.npz").split("test").images.take(slice(None))})
    assert tests[0] == tests[1]
    assert len(tests[0]) == 6


def test_medmnist_keeps_its_splits_but_is_pooled_as_an_ood_set(tmp_path):
    rows = {"train": slice(30), "val": slice(30, 34), "test": slice(34, 40)}
    arrays = {f"{part}_{kind}": a[rows[part]] for part in rows for kind, a in (("images", IMAGES), ("labels", LABELS))}
    np.savez(path := str(tmp_path / "a.npz"), **arrays)
    np.savez(
        other := str(tmp_path / "b.npz"), **{key: 255 - one if "images" in key else one for key, one in arrays.items()}
    )
    made = prepared(path, {"all": Ood(path=other), "few": Ood(path=other, limit=10, use="test")})
    assert (made.split("test").images.take(slice(None))[:, 0] == IMAGES[34:]).all()
    assert {name: len(images) for name, images in made.training().val.ood.items()} == {"all": 20}
    assert {name: len(images) for name, images in made.split("test").ood.items()} == {"all": 20, "few": 5}
    assert not set(made.split("val").ood["all"].names) & set(made.split("test").ood["all"].names)


def test_held_out_classes_are_foreign_and_fractions_are_nested():
    made = prepare(Data(path=DIGITS), {"unseen": Ood(classes=("8", "9"))})
    assert made.classes == tuple("01234567")
    assert len(made.ood["unseen"].rows) == 354
    small, large, whole = (set(made.training(fraction).train.names) for fraction in (0.3, 0.6, 1))
    assert small < large < whole
    assert not whole & set(made.ood["unseen"].rows["image"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "needs pickle"),
        ({"images": IMAGES}, "no `labels`"),
        ({"images": IMAGES, "labels": LABELS[:5]}, "5 labels for 40 images"),
        ({"images": IMAGES, "labels": np.full((40, 3), 2)}, "row 0 of `labels` holds 2"),
        ({"images": IMAGES, "labels": np.r_[LABELS[:39], np.nan]}, "row 39"),
        ({"images": IMAGES, "labels": np.zeros(40)}, "Two classes"),
        ({"images": IMAGES[:4], "labels": LABELS[:4]}, "three patients"),
        ({"images": IMAGES.reshape(40, -1), "labels": LABELS}, "shape"),
        ({"images": IMAGES * np.nan, "labels": LABELS}, "NaN"),
        ({"images": IMAGES / 30 - 4, "labels": LABELS}, "pixel_range"),
        ({"x": LABELS}, "needs `images`"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        prepared(tmp_path / "a.npz")


def test_other_bad_sources_name_the_cause(folder):
    (folder / "cut.npz").write_bytes(b"PK\x03\x04cut")
    with pytest.raises(InputError, match="cut off"):
        prepared(folder / "cut.npz")
    with pytest.raises(InputError, match="no known format"):
        prepared(folder / NAMES[0])
    with pytest.raises(InputError, match="no class's folder"):
        prepared(folder / "ill")
    with pytest.raises(InputError, match="finds no patient in the names of ill/"):
        prepared(folder, patient_pattern=r"person\d+")
    with pytest.raises(InputError, match="Did you mean 'well'"):
        prepared(folder, classes=("ill", "wel"))


def test_blurred_and_noisy_copies_hold_no_training_image():
    prepared = prepare(Data(path=DIGITS), {"blurred": Ood(blur=1), "noisy": Ood(noise=0.2)})
    for split in map(prepared.split, ("val", "test")):
        assert list(split.ood["blurred"].names) == list(split.images.names)
        plain, blurred, noisy = (images.take(slice(None)) / 127.5 for images in (split.images, *split.ood.values()))
        assert blurred.mean() == pytest.approx(plain.mean(), abs=0.01)
        assert np.abs(np.diff(blurred)).mean() < np.abs(np.diff(plain)).mean() / 1.5
        assert (noisy - plain)[abs(plain - 1) < 0.3].std() == pytest.approx(0.2, abs=0.02)


def test_age_and_sex_are_counted_where_a_sheet_gives_them(tmp_path):
    ages = ["045Y", "47", "6M", "81.5", ""] * 4
    rows = [f"{number}.png,{'ab'[number % 2]},{age},{'FFFM'[number % 4]}" for number, age in enumerate(ages)]
    (tmp_path / "study.csv").write_text("\n".join(["image,label,Age,Sex", *rows]))
    traits = overview(prepare(Data(path=str(tmp_path / "study.csv")), labels_only=True))["traits"]
    assert traits == {"age": {"0–9": 4, "40–49": 8, "80–89": 4}, "sex": {"F": 15, "M": 5}}
