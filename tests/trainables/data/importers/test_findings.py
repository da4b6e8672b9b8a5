"""Every format that has several findings to an image, read with a label for each."""

import gzip

import numpy as np
import pytest

from tests.samples import save_pictures
from tests.trainables.data.importers.test_sheets import CASES, chexpert
from trainables.data.importers import read_catalog
from trainables.data.labels import label_matrix
from trainables.errors import InputError
from trainables.settings.sources import Source

COLUMNS = "image,Edema,Mass\na,1,1\nb,0,1\nc,0,0\n"
LISTS = "image,findings\na,Edema|Mass\nb,Mass\nc,No Finding\n"
SAVED = {
    "columns": COLUMNS,
    "decimal commas": "image;Edema;Mass\na;1,0;1,0\nb;0,0;1,0\nc;0,0;0,0\n",
    "a full-width digit": COLUMNS.replace("a,1", "a,１"),
    "NumPy's numbers": COLUMNS.replace(",1", ",1.000e+00").replace(",0", ",0.000e+00"),
    "a count beside them": "image,visit,Edema,Mass\na,0,1,1\nb,1,0,1\nc,2,0,0\n",
    "words": "image,Edema,Mass\na,TRUE,yes\nb,FALSE,Yes\nc,False,no\n",
    "crosses": "image,Edema,Mass\na,x,X\nb,,x\nc,,\n",
    "other columns": "image,weight,Edema,note,Mass,No Finding\na,70,1,old,1,\nb,81,0,,1,\nc,64,,,,1\n",
    "bars": LISTS,
    "semicolons": LISTS.replace("|", "; "),
    "commas": LISTS.replace("Edema|Mass", '"Mass, Edema"'),
    "Python's lists": "image,labels\na,\"['Edema', 'Mass']\"\nb,['Mass']\nc,[]\n",
    "an empty list": LISTS.replace("No Finding", ""),
    "another case": LISTS.replace("b,Mass", "b,Mass|mass|"),
}


def read(folder, text, name="labels.csv", **source):
    (folder / name).write_text(text)
    return read_catalog(Source(path=str(folder / name), **source), labelled=True, multilabel=True)


def marks(catalog):
    return dict(zip(catalog.classes, label_matrix(catalog.table).T.tolist(), strict=True))


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_sheet_as_people_save_it_gives_the_clean_result(tmp_path, text):
    catalog = read(tmp_path, text)
    assert marks(catalog) == {"Edema": [1, 0, 0], "Mass": [1, 1, 0]}
    assert list(catalog.table["label"]) == ["Edema|Mass", "Mass", "No Finding"]


def test_a_comma_may_be_part_of_a_name_where_bars_join_them(tmp_path):
    catalog = read(tmp_path, 'image,label\na,"Mass, benign|Edema"\nb,"Edema, Hernia"\nc,Hernia\n')
    assert marks(catalog) == {"Edema": [1, 1, 0], "Hernia": [0, 1, 1], "Mass, benign": [1, 0, 0]}


@pytest.mark.parametrize("text", [COLUMNS + "d,,\n", LISTS + "d,\n"])
def test_an_empty_cell_is_unknown_where_the_sheet_has_a_word_for_absent(tmp_path, text):
    catalog = read(tmp_path, text)
    assert marks(catalog)["Mass"] == [1, 1, 0, -1]
    assert any("1 images have an empty cell" in warning for warning in catalog.warnings)
    assert marks(read(tmp_path, text, blank="absent"))["Mass"] == [1, 1, 0, 0]


def test_classes_choose_order_and_spell_the_findings_and_no_finding_is_none_of_them(tmp_path):
    for text in (COLUMNS, LISTS):
        catalog = read(tmp_path, text, classes=("MASS", "No Finding", "edema"))
        assert list(marks(catalog).items()) == [("MASS", [1, 1, 0]), ("edema", [1, 0, 0])]


@pytest.mark.parametrize(
    ("text", "source", "message"),
    [
        (COLUMNS + "".join(f"{n},0,0\n" for n in range(9)) + "z,2,0\n", {}, "row 14: Edema is '2'"),
        (COLUMNS + "d,2,0\n", {"classes": ("Edema",)}, "row 5: Edema is '2'"),
        (COLUMNS + "d,(1),0\n", {}, r"row 5: Edema is '\(1\)'"),
        (COLUMNS + "a,0,1\n", {}, "row 5: 'a' is listed before"),
        (COLUMNS, {"classes": ("Edema", "Mas")}, "no finding 'Mas'"),
        (LISTS, {"classes": ("Edma",)}, "no finding 'Edma'. Did you mean 'Edema'"),
        (COLUMNS, {"uncertain": {"Edma": "ones"}}, "`uncertain` names 'Edma'"),
        ("image,weight\na,70\n", {}, "names no finding"),
        ("image,label\n" + "".join(f"{n},report {n}\n" for n in range(1001)), {}, "the limit is 1,000"),
    ],
    ids=range(9),
)
def test_a_mistake_is_named(tmp_path, text, source, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **source)


def test_without_the_key_a_sheet_of_findings_names_it(tmp_path):
    source = Source(path=str(tmp_path / "labels.csv"))
    (tmp_path / "labels.csv").write_text(COLUMNS)
    with pytest.raises(InputError, match=r"data\.multilabel=true"):
        read_catalog(source, labelled=True)
    (tmp_path / "labels.csv").write_text(LISTS.replace("findings", "label"))
    for joined in ("Edema|Mass", "Edema#Mass", "Edema Mass"):
        (tmp_path / "labels.csv").write_text(LISTS.replace("findings", "label").replace("Edema|Mass", joined))
        with pytest.raises(InputError, match=r"row 2: .* data\.multilabel=true"):
            read_catalog(source, labelled=True, multilabel=None)
        assert read_catalog(source, labelled=True, multilabel=False).classes == (joined, "Mass", "No Finding")


def listing(*cells):
    return "image,labels\n" + "".join(f"{number},{cell}\n" for number, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "source", "labels"),
    [
        (["rust", "scab", "scab rust"], {}, ["rust", "scab", "rust|scab"]),
        (["rust#scab", "Grade #2"], {}, ["rust|scab", "Grade #2"]),
        (["rust", "scab", "scab#rust", "rust scab"], {}, ["rust", "scab", "rust|scab", "rust|scab"]),
        (["rust", "scab", "rust + scab"], {}, ["rust", "scab", "rust|scab"]),
        (["12", "1 2", "16 0"], {}, ["12", "1|2", "0|16"]),
        (["leaf curl", "rust", "rust leaf curl"], {}, ["leaf curl", "rust", "leaf curl|rust"]),
        (["Effusion", "Pleural Effusion Edema"], {}, ["Effusion", "Edema|Pleural Effusion"]),
        (["Pneumonia", "Viral Pneumonia", "Nodule/Cyst"], {}, ["Pneumonia", "Viral Pneumonia", "Nodule/Cyst"]),
        (["clear road", "clear road water"], {"separator": "space"}, ["clear|road", "clear|road|water"]),
        (["clear road", "clear road water"], {"separator": "|"}, ["clear road", "clear road water"]),
        (["rust scab"], {"classes": ("rust", "scab")}, ["rust|scab"]),
    ],
)
def test_joined_findings_are_parted_and_names_of_several_words_stay_whole(tmp_path, cells, source, labels):
    assert list(read(tmp_path, listing(*cells), **source).table["label"]) == labels


@pytest.mark.parametrize("cells", [["clear road", "clear road water"], ["rust", "scab", "rust scab", "rust curl"]])
def test_words_that_may_be_one_finding_or_several_name_the_key(tmp_path, cells):
    with pytest.raises(InputError, match="`separator: space`"):
        read(tmp_path, listing(*cells))


@pytest.mark.parametrize(
    ("classes", "multilabel", "keeps_all"),
    [
        (None, None, True),
        (("Edema", "Fracture"), None, True),
        (("Edema",), False, False),
        (("Edema", "none"), None, False),
        (("Edema", "No Finding"), None, False),
    ],
)
def test_a_release_keeps_every_finding_unless_one_class_is_asked_for(mimic, classes, multilabel, keeps_all):
    (mimic / "a.csv").write_text(chexpert(CASES))
    for path in (mimic, mimic / "a.csv"):
        source = Source(path=str(path), classes=classes, uncertain="zeros")
        assert read_catalog(source, labelled=True, multilabel=multilabel).multilabel == keeps_all


def test_a_listed_sheet_of_mimic_that_would_go_unused_is_refused(mimic):
    (mimic / "test-set-labeled.csv").write_text("study_id,Edema\n53,1.0\n")
    paths = (str(mimic / "mimic-cxr-2.0.0-chexpert.csv.gz"), str(mimic / "test-set-labeled.csv"))
    with pytest.raises(InputError, match=r"test-set-labeled\.csv would not be used"):
        read_catalog(Source(path=paths), labelled=True, multilabel=None)


@pytest.mark.parametrize(
    ("uncertain", "expected"),
    [
        ("ones", [0, 0, 1, 1, 0]),
        ("zeros", [0, 0, 0, 0, 0]),
        ("ignore", [0, 0, -1, -1, 0]),
        ("drop", [0, 0, 0]),
        ({"lung lesion": "ignore", "others": "zeros"}, [0, 0, -1, -1, 0]),
        ({"Edema": "ignore", "others": "zeros"}, [0, 0, 0, 0, 0]),
    ],
)
def test_chexperts_uncertain_labels(tmp_path, uncertain, expected):
    found = marks(read(tmp_path, chexpert(CASES), "train.csv", uncertain=uncertain))
    assert len(found) == 13
    assert found["Lung Lesion"] == expected
    assert found["Edema"][0] == found["Cardiomegaly"][0] == 1


def test_chestxray14_keeps_every_image(tmp_path):
    text = "Image Index,Finding Labels,Patient ID\na.png,Edema|Mass,1\nb.png,No Finding,1\nc.png,Mass,2\n"
    found = marks(read(tmp_path, text, "Data_Entry_2017.csv"))
    assert len(found) == 14
    assert {name: column for name, column in found.items() if any(column)} == {"Edema": [1, 0, 0], "Mass": [1, 0, 1]}


@pytest.fixture
def mimic(tmp_path):
    sheets = {
        "chexpert": "subject_id,study_id,Edema,Fracture,No Finding\n101,51,1.0,-1.0,\n112,52,,,1.0\n",
        "split": "dicom_id,study_id,subject_id,split\na,51,101,train\nb,51,101,train\nc,52,112,validate\nd,53,112,test",
        "metadata": "dicom_id,subject_id,study_id,ViewPosition,Rows\nd,112,53,PA,1\nc,112,52,AP,2\nb,101,51,LL,3\n"
        "a,101,51,PA,4\n",
    }
    for kind, text in sheets.items():
        (tmp_path / f"mimic-cxr-2.0.0-{kind}.csv.gz").write_bytes(gzip.compress(text.encode()))
    save_pictures(tmp_path, ["files/p10/p101/s51/a.jpg", "files/p11/p112/s52/c.dcm"])
    return tmp_path


@pytest.mark.parametrize("name", ["", "mimic-cxr-2.0.0-chexpert.csv.gz", "mimic-cxr-2.0.0-split.csv.gz"])
def test_mimic_joins_its_sheets(mimic, name):
    catalog = read_catalog(Source(path=str(mimic / name), uncertain="ignore"), True, multilabel=True, groups=["Rows"])
    assert marks(catalog) == {"Edema": [1, 0], "Fracture": [-1, 0]}
    facts = catalog.table[["patient", "split", "view", "group Rows"]].values.tolist()
    assert facts == [["101", "train", "PA", "4"], ["112", "val", "AP", "2"]]
    assert catalog.dropped == {"view neither PA nor AP": 1, "study with no labels": 1}
    assert all(catalog.pictures.find(image).exists() for image in catalog.table["image"])


def test_mimic_can_be_narrowed_and_says_which_sheet_it_lacks(mimic):
    source = Source(path=str(mimic), classes=("Edema", "none"), views="all")
    assert list(read_catalog(source, labelled=True).table["label"]) == ["Edema", "Edema", "none"]
    (mimic / "mimic-cxr-2.0.0-chexpert.csv.gz").unlink()
    with pytest.raises(InputError, match=r"needs its sheet mimic-cxr-2.0.0-chexpert\.csv"):
        read_catalog(source, labelled=True)


def test_an_array_of_findings_needs_no_key_even_if_one_part_looks_one_hot(tmp_path):
    images = np.zeros((2, 8, 8), np.uint8)
    labels = {"train_labels": [[1, 1], [0, np.nan]], "test_labels": [[1, 0], [0, 1]], "val_labels": [[-1, 0], [0, 0]]}
    np.savez(tmp_path / "a.npz", train_images=images, val_images=images, test_images=images, **labels)
    catalog = read_catalog(Source(path=str(tmp_path / "a.npz")), labelled=True)
    assert list(catalog.table["image"]) == ["test/0", "test/1", "train/0", "train/1", "val/0", "val/1"]
    assert marks(catalog) == {"0": [1, 0, 1, 0, -1, 0], "1": [0, 1, 1, -1, 0, 0]}
    chosen = read_catalog(Source(path=str(tmp_path / "a.npz"), classes=("0",)), labelled=False)
    assert list(chosen.table["image"]) == ["test/0", "train/0"]


def test_a_folder_for_each_class_becomes_a_finding_for_each(tmp_path):
    save_pictures(tmp_path, ["Edema/a.png", "Mass/b.png", "No Finding/c.png"])
    catalog = read_catalog(Source(path=str(tmp_path)), labelled=True, multilabel=True)
    assert marks(catalog) == {"Edema": [1, 0, 0], "Mass": [0, 1, 0]}
