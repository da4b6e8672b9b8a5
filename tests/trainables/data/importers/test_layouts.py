"""Data sets as they are downloaded."""

import bz2
import gzip
import lzma
import os
import sys
import zipfile
from collections import Counter

import numpy as np
import openpyxl
import pytest

from tests.samples import picture, save_pictures
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data.identify import identified
from trainables.data.importers import read_catalog
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.sheets import reader
from trainables.errors import InputError
from trainables.settings.sources import Columns, Source

NIH = "Image Index,Finding Labels,Patient ID\na.png,Mass,1\nb.png,No Finding,2\nc.png,Mass,3\n"
NIH_WITH_SPLIT = "Image Index,Finding Labels,Patient ID,split\na.png,Mass,1,test\nb.png,No Finding,2,train\n"
TWO = "image,label\n0.png,a\n1.png,b\n"
VIEWS = ["test/patient1/study1/view1_frontal.jpg", "test/patient1/study1/view2_lateral.jpg"]
CHEXPERT_TEST = "".join(
    f"{line}\n" for line in [",".join(["Path", *CHEXPERT.findings]), *(f"{view},0,0,1{',0' * 11}" for view in VIEWS)]
)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make(tmp_path):
    def make(images=(), texts=None):
        save_pictures(tmp_path, images)
        for name, text in (texts or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return make


def read(path=".", labelled=True, **source):
    return read_catalog(Source(path=path, **source), labelled)


def rows(catalog):
    """Image, label, patient and split, with a dash for what is not known."""
    return [" ".join(cell or "-" for cell in row) for row in catalog.table.iloc[:, :4].values]


def labels_and_splits(catalog):
    return Counter(zip(catalog.table["label"], catalog.table["split"], strict=True))


@pytest.mark.parametrize(
    "folder",
    [
        "{Split}_Set/{label}",
        "{split}ing data/{label}",
        "{Split}Images/{label}",
        "seg_{split}/{label}",
        "{split}2017/{label}",
        "unpacked/{split}/{label}",
        "{label}/{split}",
        "{split}/fold_0/{label}",
    ],
)
def test_split_folders_are_never_classes(make, folder):
    expected = [(label, split) for label in ("normal", "sick") for split in ("train", "test")]
    make([folder.format(label=label, split=split, Split=split.title()) + "/0.png" for label, split in expected])
    assert labels_and_splits(read()) == Counter(expected)


def test_classes_that_only_mention_a_split_stay_classes(make):
    make(["test_positive/0.png", "test_negative/0.png"])
    assert read().classes == ("test_negative", "test_positive")


def test_folds_are_pooled_unless_each_has_its_own_split(make):
    make([f"plain/fold_{fold}/{label}/0.png" for fold in range(3) for label in "ab"])
    assert labels_and_splits(read("plain")) == {("a", ""): 3, ("b", ""): 3}
    assert "3 folds are pooled" in read("plain").warnings[0]
    make([f"copies/Fold{fold}/{split}/a/0.png" for fold in range(2) for split in ("train", "val")])
    with pytest.raises(InputError, match="one of them: Fold0, Fold1"):
        read("copies")


def test_subfolders_that_may_be_the_classes_name_the_key(make):
    make([f"{site}/{label}/0.png" for site in ("north", "south") for label in "ab"])
    with pytest.raises(InputError, match=r"north, south each hold a, b, .* `classes`"):
        read()
    assert read(classes=("north", "south")).classes == ("north", "south")


@pytest.mark.parametrize(
    ("name", "count", "patients"),
    [
        ("{label}/{letter}/{n}.png", 10, 10),
        ("train/{label}/scans/{number:04}/series{n}/0.png", 6, 6),
        ("{label}/{letter}/{n}.png", 6, 0),
        ("{label}/fold_{number}/{n}.png", 10, 0),
    ],
)
def test_many_folders_inside_the_classes_are_patients(make, name, count, patients):
    facts = [{"label": "ab"[number % 2], "letter": chr(107 + number), "number": number} for number in range(count)]
    make([name.format(n=n, **one) for one in facts for n in range(2)])
    sizes = Counter(patient for patient in read().table["patient"] if patient)
    assert list(sizes.values()) == [2] * patients


def test_folders_that_are_only_studies_give_way_to_the_patients_in_dicom_files(tmp_path):
    for number in range(6):
        (folder := tmp_path / "ab"[number % 2] / f"study{number}").mkdir(parents=True)
        save_dicom(folder / "0.dcm", picture(number), 8, PatientID=f"p{number // 2}")
    assert Counter(identified(read()).table["patient"]) == {"p0": 2, "p1": 2, "p2": 2}


def test_a_pattern_may_fit_only_some_files(make):
    make(["a/person1_0.png", "b/0.png"])
    assert rows(read(patient_pattern=r"person\d+")) == ["a/person1_0.png a person1 -", "b/0.png b - -"]


def test_a_class_spelt_otherwise_in_another_split_gives_the_clean_tree(make):
    make(["train/NORMAL/0.png", "train/VERY_ILL/0.png", "test/normal/0.png", "test/Very ill/0.png"])
    catalog = read()
    assert list(catalog.table["label"]) == ["NORMAL", "VERY_ILL"] * 2
    assert not catalog.warnings


def test_folders_side_by_side_that_differ_in_spelling_are_one_class_unless_they_are_letters(make):
    make(["a/0.png", "A/0.png", "Very ill/0.png", "very_ill/0.png", "very_ill/1.png", "nan/0.png"])
    assert (read().classes, read().dropped) == (("A", "a", "very_ill"), {"unlabelled": 1})


@pytest.mark.parametrize("pattern", [None, r"patient\d+", "[^/]+(?=/[^/]+$)"])
def test_a_folder_may_be_the_patient(make, pattern):
    make([f"{'ab'[patient % 2]}/patient{patient}/slice{n}.png" for patient in range(4) for n in range(2)])
    assert Counter(read(patient_pattern=pattern).table["patient"]) == {f"patient{n}": 2 for n in range(4)}


@pytest.mark.parametrize(
    ("mask", "patterns"),
    [
        ("{}/masks/0.png", ["masks", "*/masks/*", "**/Masks/**", "masks/"]),
        ("{}/images/0_mask_1.png", ["*mask*", "*_mask*.png"]),
        ("{}/images/0_GT.png", ["*_gt*"]),
        ("masks/{}.png", ["masks", "masks/*"]),
        ("{}_masks/0.png", []),
    ],
)
def test_masks_are_left_out_and_counted(make, mask, patterns):
    make([name.format(label) for label in "ab" for name in ("{}/images/0.png", mask)])
    assert rows(read()) == ["a/images/0.png a - -", "b/images/0.png b - -"]
    assert read().dropped == read(labelled=False).dropped == {"segmentation mask": 2}
    assert len(read(keep_masks=True, labelled=False).table) == 4
    for pattern in patterns:
        catalog = read(exclude=pattern)
        assert rows(catalog) == ["a/images/0.png a - -", "b/images/0.png b - -"]
        assert (catalog.dropped, catalog.warnings) == ({"excluded": 2}, ())


def test_face_masks_are_no_segmentations_and_an_idle_pattern_is_said(make):
    make(["with_mask/0.png", "bare/0.png"], {"a.csv": TWO})
    assert read().classes == ("bare", "with_mask")
    catalog = read("a.csv", exclude=("1.*", "maks"))
    assert rows(catalog) == ["0.png a - -"]
    assert catalog.warnings == ("A pattern in `exclude` leaves no image out: maks.",)


def test_a_class_that_may_be_masks_names_the_key(make):
    make(["mask/0.png", "helmet/0.png"])
    with pytest.raises(InputError, match="keep_masks"):
        read()
    make(["no_mask/0.png"])
    assert read().classes == ("helmet", "mask", "no_mask")


def test_minus_one_in_an_array_is_unlabelled():
    for name, labels in (("some.npz", [0, -1, 1]), ("signs.npz", [1, -1, 1])):
        np.savez(name, images=np.zeros((3, 8, 8), np.uint8), labels=labels)
    assert (read("some.npz").classes, read("some.npz").dropped) == (("0", "1"), {"unlabelled": 1})
    with pytest.raises(InputError, match=r"`classes: \[-1, 1\]`"):
        read("signs.npz")
    assert len(read("signs.npz", classes=("-1", "1")).table) == 3


def test_an_image_is_read_whatever_its_ending_and_other_files_are_counted(make, tmp_path):
    make(["a/0.jfif", "a/1"], {"a/notes.txt": "notes", "labels.csv": "image,label\n0,a\n"})
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert (rows(read()), read().dropped) == (["a/0.jfif a - -", "a/1 a - -"], {"not an image file": 2})
    (tmp_path / "a/up").unlink()
    assert read("labels.csv").pictures.find("0").name == "0.jfif"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems store only valid names")
def test_a_name_that_is_not_utf8_is_written_out_and_found(make):
    make([os.fsdecode("böse/röntgen.png".encode("cp1252"))])
    catalog = read()
    assert rows(catalog) == [r"b\xf6se/r\xf6ntgen.png b\xf6se - -"]
    assert catalog.pictures.find(catalog.table["image"][0]).is_file()


def test_chestxray14_keeps_its_lists_and_a_split_column_comes_before_them(make):
    lists = {"train_val_list.txt": "a.png\r\n", "test_list.txt": "b.png\r\n"}
    make(texts={"Data_Entry_2017.csv": NIH, "own.csv": NIH_WITH_SPLIT, **lists})
    catalog = read()
    assert list(catalog.table["split"]) == ["train", "test", ""]
    assert catalog.warnings[0].endswith("join the training images: c.png.")
    assert list(read("own.csv").table["split"]) == ["test", "train"]


@pytest.mark.parametrize(
    "text", [NIH_WITH_SPLIT.replace("split", "Arm"), "image,label,Arm\na,x,test\nb,y,train\n"], ids=["nih", "own"]
)
def test_a_split_under_another_header_is_kept(make, text):
    make(texts={"a.csv": text})
    assert list(read("a.csv").table["split"]) == ["test", "train"]
    assert list(read("a.csv", columns=Columns(split="Arm")).table["split"]) == ["test", "train"]


def test_chexperts_test_sheet_takes_the_view_from_the_name_and_may_have_a_split(make):
    with_split = CHEXPERT_TEST.replace("\n", ",test\n").replace("Devices,test", "Devices,split")
    make(VIEWS, {"test_labels.csv": CHEXPERT_TEST, "split.csv": with_split})
    for path, split in (("test_labels.csv", "-"), (".", "-"), ("split.csv", "test")):
        catalog = read(path)
        assert (rows(catalog), catalog.dropped) == ([f"{VIEWS[0]} Cardiomegaly patient1 {split}"], {"lateral view": 1})


BATCH = "CheXpert-v1.0 batch 1 (validate & csv)"


@pytest.mark.parametrize("path", [".", BATCH, f"{BATCH}/train.csv"])
def test_chexpert_in_stanfords_batches(make, path):
    stored = {
        "train/patient1": "CheXpert-v1.0 batch 2 (train 1)/patient1",
        "train/patient2": "CheXpert-v1.0 batch 3 (train 2)/CheXpert-v1.0 batch 3 (train 2)/patient2",
        "valid/patient3": f"{BATCH}/valid/patient3",
    }
    sheet = "Path,Frontal/Lateral\n" + "".join(f"CheXpert-v1.0/{listed}/study1/v.jpg,Frontal\n" for listed in stored)
    images = [f"{folder}/study1/v.jpg" for folder in stored.values()]
    make(images, {f"{BATCH}/train.csv": sheet})
    catalog = read(path, labelled=False)
    assert [os.path.relpath(catalog.pictures.find(name)) for name in catalog.table["image"]] == images


def test_pooled_sheets_each_look_in_their_own_folder(make):
    make(["a/0.png", "a/1.png", "a/2.png", "b/0.png"], {"a/x.csv": TWO, "b/x.csv": TWO + "2.png,b\n"})
    catalog = read(("a/x.csv", "b/x.csv"))
    found = {name: os.path.relpath(catalog.pictures.find(name)) for name in catalog.table["image"]}
    # The missing b/1.png is not taken for the first sheet's 1.png, while 2.png can only be the one beside that sheet.
    assert found == {name: name for name in ("a/0.png", "a/1.png", "b/0.png", "b/1.png")} | {"b/2.png": "a/2.png"}


def test_several_columns_of_splits_name_the_key(make):
    make(texts={"a.csv": "image,label,first,second\na,x,test,train\nb,y,train,test\n"})
    with pytest.raises(InputError, match=r"first, second\. Name one in `columns\.split`"):
        read("a.csv")


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(
    ("sheet", "image"),
    [
        ("{}.csv", "images/{}/{}.png"),
        ("{}Labels.csv", "{}_images/{}.png"),
        ("{}/labels.csv", "{}/{}.png"),
    ],
)
def test_sheets_named_for_splits_are_a_given_split(make, sheet, image, listed):
    names = {"train": "train", "valid": "val", "test": "test"}
    make([image.format(name, n) for name in names for n in range(2)], {sheet.format(name): TWO for name in names})
    catalog = read(tuple(map(sheet.format, names)) if listed else ".")
    files = [os.path.relpath(catalog.pictures.find(name)) for name in catalog.table["image"]]
    expected = {image.format(name, n): split for name, split in names.items() for n in range(2)}
    assert dict(zip(files, catalog.table["split"], strict=True)) == expected


def test_an_image_in_both_sheets_is_not_trained_on_and_a_test_sheet_needs_labels(make):
    make(texts={"train.csv": TWO, "test.csv": "image,label\n1.png,b\n"})
    assert (rows(read()), read().dropped) == (["0.png a - train", "1.png b - test"], {"listed twice": 1})
    make(texts={"test.csv": "image\n2.png\n"})
    assert rows(read()) == ["0.png a - -", "1.png b - -"]
    assert "test sheet has no labels" in read().warnings[0]


def test_paths_in_a_sheet_or_lists_beside_the_classes_give_the_split(make):
    lists = {"set/train.txt": "a/0.png 0\nb/0.png 1\n", "set/test.txt": "a/1\n"}
    make(["set/a/0.png", "set/a/1.png", "set/b/0.png"], lists | {"a.csv": "image,label\ntest/0,a\ntrain/0,b\n"})
    assert list(read("set").table["split"]) == ["train", "test", "train"]
    assert list(read("a.csv").table["split"]) == ["test", "train"]


@pytest.mark.parametrize("word", ["NA", "#N/A", "NaN", "null", "<NA>", "-", "?"])
def test_a_word_for_a_missing_value_is_no_class_and_no_patient(make, word):
    make(texts={"label.csv": f"{TWO}2.png,{word}\n", "patient.csv": f"image,label,patient\n0.png,a,{word}\n"})
    with pytest.raises(InputError, match="row 4: it has no label"):
        read("label.csv")
    assert read("label.csv", classes=("a", "b", word)).classes == ("a", "b", word)
    with pytest.raises(InputError, match="row 2: it has no patient"):
        read("patient.csv")
    assert rows(read("patient.csv", labelled=False)) == ["0.png - - -"]


def test_a_one_hot_sheet(make):
    text = "image,MEL,NV,BCC,UNK,site\na,1.0,0.0,0.0,0.0,arm\nb,0.0,1.0,0.0,0.0,leg\nc,,FALSE,1.000e+00,0,arm\n"
    make(texts={"a.csv": text, "two.csv": text + "d,1,1,0,0,arm\n", "none.csv": text + "d,0,0,0,0,arm\n"})
    assert rows(read("a.csv")) == ["a MEL - -", "b NV - -", "c BCC - -"]
    assert "taken for the classes" in read("a.csv").warnings[0]
    chosen = read("a.csv", classes=("NV", "MEL"))
    assert (chosen.classes, chosen.dropped) == (("NV", "MEL"), {"class not asked for": 1})
    with pytest.raises(InputError, match="row 5: 'd' has a 1 for several"):
        read("two.csv")
    with pytest.raises(InputError, match="row 5: 'd' has a 1 for none"):
        read("none.csv")


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_a_compressed_sheet_is_read_and_its_unpacked_size_is_limited(make, tmp_path, monkeypatch, ending):
    path, text = tmp_path / f"a.csv.{ending}", TWO + "\n" * 1000
    if ending == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", text)
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[ending].compress(text.encode()))
    assert rows(read(path.name)) == ["0.png a - -", "1.png b - -"]
    make(texts={f"cut.csv.{ending}": path.read_bytes()[:30]})
    with pytest.raises(InputError, match="as a sheet"):
        read(f"cut.csv.{ending}")
    monkeypatch.setattr(reader, "MAX_BYTES", 500)
    with pytest.raises(InputError, match="limit"):
        read(path.name)


def test_lists_with_spaces_or_without_a_header(make):
    covidx = "7 a.png positive cohen\nCOVID 12 b(1).jpg negative sirm\n"
    spaces = "patient file label source\n7 a.png positive cohen\n"
    make(texts={"covidx.txt": covidx, "spaces.txt": spaces, "other.txt": "a.png 0\n", "names.txt": "a.png\nb.png\n"})
    assert rows(read("covidx.txt")) == ["a.png positive 7 -", "b(1).jpg negative COVID 12 -"]
    assert rows(read("spaces.txt")) == ["a.png positive 7 -"]
    assert rows(read("names.txt", labelled=False)) == ["a.png - - -", "b.png - - -"]
    with pytest.raises(InputError, match="Put a header above it"):
        read("other.txt")


def test_a_stray_cell_in_the_farthest_corner_of_a_workbook_is_passed_over():
    book = openpyxl.Workbook()
    for row in (["image", "label"], ["0.png", "a", "a note"], ["1.png", "b"]):
        book.active.append(row)
    book.active["XFD1048576"] = "stray"
    book.save("a.xlsx")
    assert rows(read("a.xlsx")) == ["0.png a - -", "1.png b - -"]


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        ("Film,Dx,Case\na,,1\nb,NA,\n", {}),
        ("Film\na\nb\n", {}),
        ("image,patient\na,1\na,2\nb,\n,3\n", {"listed twice": 1, "row with no image": 1}),
        ("Path,Frontal/Lateral\na,Frontal\nb,Lateral\n", {}),
        ("Image Index,Finding Labels,Patient ID\na,,1\nb,,\n", {}),
    ],
)
@pytest.mark.parametrize("trained_with_columns", [True, False])
def test_without_labels_every_listed_image_gets_a_row_or_is_counted(make, text, dropped, trained_with_columns):
    make(texts={"a.csv": text if trained_with_columns else text.replace("Film", "file")})
    columns = Columns(image="Film", label="Dx", patient="Case") if trained_with_columns else Columns()
    catalog = read("a.csv", labelled=False, views="all", columns=columns)
    assert (list(catalog.table["image"]), catalog.dropped) == (["a", "b"], dropped)
