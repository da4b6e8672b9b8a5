"""Sheets of one's own, CheXpert and ChestX-ray14."""

import unicodedata

import pandas as pd
import pytest

from tests.samples import save_pictures
from trainables.data.decoding.pixels import Unreadable
from trainables.data.importers import read_catalog
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.sheets import reader
from trainables.errors import InputError
from trainables.settings.sources import Columns, Source

CLEAN = "image,label,patient id,split\nscans/a.png,normal,1,train\nscans/é.png,ill,2,val\nscans/c.png,normal,3,test\n"
ROWS = [
    ["scans/a.png", "normal", "1", "train"],
    ["scans/c.png", "normal", "3", "test"],
    ["scans/é.png", "ill", "2", "val"],
]
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(";2;", ";2,0;"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "other header": CLEAN.replace("image,label,patient id", "File_Name,LABEL,PatientID"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "sep=;\nChest study, 2024\n\n" + CLEAN.replace(",", ";"),
    "backslashes": CLEAN.replace("/", "\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "other spellings": CLEAN.replace("val\n", "Validation\n").replace("train", "TRAIN"),
    "a row twice": CLEAN + "scans/a.png,normal,1,train\n",
}


def read(folder, text, name="labels.csv", **source):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_catalog(Source(path=str(folder / name), **source), labelled=True)


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_sheet_as_people_save_it_gives_the_clean_result(tmp_path, text):
    assert read(tmp_path, text).table.iloc[:, :4].values.tolist() == ROWS


def test_excel_with_a_title_a_first_sheet_of_notes_and_columns_of_any_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="notes", index=False)
        rows = pd.DataFrame(ROWS, columns=["Bild", "Befund", "Fall", "Teil"]).astype({"Fall": float})
        rows.to_excel(book, sheet_name="labels", index=False, startrow=2, startcol=1)
    columns = Columns(image="bild", label="Befund", patient="Fall", split="Teil")
    assert (
        read_catalog(Source(path=str(tmp_path / "a.xlsx"), columns=columns), True).table.iloc[:, :4].values.tolist()
        == ROWS
    )


def test_none_and_a_minus_beside_a_plus_stay_labels(tmp_path):
    text = "image,label\n007,-\n008,None\n009,none\n010,None\n011,+\n"
    rows = read(tmp_path, text).table[["image", "label"]].values.tolist()
    assert rows[::2] == [["007", "-"], ["009", "None"], ["011", "+"]]


@pytest.mark.parametrize(
    ("text", "source", "message"),
    [
        (CLEAN.replace("ill", "il"), {"classes": ("normal", "ill")}, "row 3: the label 'il' is none of the classes"),
        ("Title\n\n" + CLEAN.replace("ill", ""), {}, "row 5: it has no label"),
        (CLEAN.replace(",2,", ",,"), {}, "row 3: it has no patient"),
        (CLEAN.replace("val", "holdout"), {}, "row 3: the split 'holdout'"),
        (CLEAN + "scans/a.png,ill,1,train\n", {}, "row 5: 'scans/a.png' is listed before"),
        (CLEAN.replace("ill", "ill, badly"), {}, "row 3: it has more cells"),
        (CLEAN.replace("ill", '"ill'), {}, "Check its quotes"),
        (CLEAN.replace("split", "Label"), {}, "two columns named"),
        (CLEAN.replace("label", "Befund"), {}, "it begins with: image, Befund"),
        (CLEAN, {"columns": Columns(patient="Case")}, "no header with the columns image, label, Case"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        ("image,label\n", {}, "no images"),
        ("image,label,patient,split,age\n", {}, "no images"),
        ("image,MEL,NV\n", {}, "no header"),
        ("Path,Frontal/Lateral\n", {}, "no images"),
        ("Image Index,Finding Labels,Patient ID\n", {}, "no images"),
        ("", {}, "no header"),
    ],
)
def test_a_bad_sheet_names_its_row_or_cause(tmp_path, text, source, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **source)


def test_a_sheet_past_the_limit_or_in_disguise_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="as a sheet"):
        read(tmp_path, CLEAN, "labels.xlsx")
    monkeypatch.setattr(reader, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, CLEAN)


@pytest.mark.parametrize("name", ["2024/é.1.png", "é.1.png", "é.1", "É.1.PNG", "C:/Users/me/scans/2024/é.1.png"])
def test_an_image_is_found_by_path_or_bare_name(tmp_path, name):
    stored = unicodedata.normalize("NFD", "2024/é.1.png")
    save_pictures(tmp_path / "scans", [stored, "2024/._é.1.png", "2023/other.png"])
    catalog = read(tmp_path, f"image,label\n{name},x\n", images=str(tmp_path / "scans"))
    assert catalog.pictures.find(name) == tmp_path / "scans" / stored


def test_a_name_is_never_taken_for_another_image(tmp_path):
    save_pictures(tmp_path, ["p1/view.png", "p2/view.png"])
    files = read(tmp_path, CLEAN).pictures
    with pytest.raises(Unreadable, match="could be any of"):
        files.find("view")
    assert not files.find("p3/view.png").exists()


CASES = [
    {"Cardiomegaly": "1.0", "Edema": "1.0"},
    {"Pleural Effusion": "1.0", "Cardiomegaly": "0.0"},
    {"Fracture": "1.0", "Lung Lesion": "-1.0"},
    {"Lung Lesion": "-1.0"},
    {"No Finding": "1.0"},
    {"Cardiomegaly": "1.0", "view": "Lateral"},
]


def chexpert(cases, part="train", first=0):
    lines = [",".join(["Path,Sex,Age,Frontal/Lateral,AP/PA", *CHEXPERT.findings])]
    for number, case in enumerate(cases, first):
        path = f"CheXpert-v1.0-small/{part}/patient{number:05}/study1/view1_frontal.jpg"
        lines.append(
            ",".join(
                [path, "Male,60", case.get("view", "Frontal"), "AP", *(case.get(f, "") for f in CHEXPERT.findings)]
            )
        )
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("source", "labels", "dropped"),
    [
        (
            {},
            ["Cardiomegaly", "Pleural Effusion", "Lung Lesion"],
            {"several of the findings": 1, "none of the findings": 1},
        ),
        ({"uncertain": "zeros"}, ["Cardiomegaly", "Pleural Effusion", "Fracture"], {"none of the findings": 2}),
        (
            {"uncertain": "drop"},
            ["Cardiomegaly", "Pleural Effusion"],
            {"uncertain finding": 2, "none of the findings": 1},
        ),
        ({"classes": ("cardiomegaly", "none")}, ["cardiomegaly", *["none"] * 4], {}),
    ],
)
@pytest.mark.parametrize(
    "save", [str, lambda text: text.replace(",", ";").replace(".0;", ",0;")], ids=["clean", "european"]
)
def test_chexpert_keeps_frontal_images_with_one_of_the_findings(tmp_path, source, labels, dropped, save):
    catalog = read(tmp_path, save(chexpert(CASES)), **source)
    assert list(catalog.table["label"]) == labels
    assert catalog.dropped == {"lateral view": 1} | dropped


@pytest.mark.parametrize("below", ["", "CheXpert-v1.0-small/"])
def test_a_chexpert_release_is_tested_on_its_validation_sheet_and_its_first_folder_may_be_missing(tmp_path, below):
    save_pictures(tmp_path, [f"{below}valid/patient00009/study1/view1_frontal.jpg"])
    (tmp_path / below / "train.csv").write_text(chexpert(CASES[:2]))
    (tmp_path / below / "valid.csv").write_text(chexpert(CASES[:1], "valid", first=9))
    catalog = read_catalog(Source(path=str(tmp_path)), labelled=True)
    assert list(catalog.table["patient"]) == ["patient00000", "patient00001", "patient00009"]
    assert list(catalog.table["split"]) == ["train", "train", "test"]
    assert catalog.pictures.find(catalog.table["image"].iloc[-1]).is_file()


def test_chexlocalize_adds_a_test_sheet_and_calls_a_folder_otherwise_than_its_sheet(tmp_path):
    save_pictures(tmp_path, ["val/patient00008/study1/view1_frontal.jpg"])
    (tmp_path / "val_labels.csv").write_text(chexpert(CASES[:1], "valid", first=8))
    (tmp_path / "test_labels.csv").write_text(chexpert(CASES[:1], "test", first=9))
    (tmp_path / "train.csv").write_text(chexpert(CASES[:1]))
    catalog = read_catalog(Source(path=str(tmp_path)), labelled=True)
    assert list(catalog.table["split"]) == ["test", "train", "val"]
    assert catalog.pictures.find(catalog.table["image"].iloc[-1]).is_file()


def test_chexpert_names_a_bad_cell_and_a_misspelt_finding(tmp_path):
    with pytest.raises(InputError, match="row 3: Fracture is 'yes'"):
        read(tmp_path, chexpert([CASES[0], {"Fracture": "yes"}]))
    with pytest.raises(InputError, match="Did you mean 'Pleural Effusion'"):
        read(tmp_path, chexpert(CASES), classes=("Effusion", "none"))


def test_chestxray14(tmp_path):
    text = "Image Index,Finding Labels,Patient ID\na.png,Mass|Edema,1\nb.png,Mass|Hernia,1\nc.png,No Finding,2\n"
    save_pictures(tmp_path, ["images_001/images/a.png", "images_002/images/c.png"])
    (tmp_path / "Data_Entry_2017.csv").write_text(text)
    catalog = read_catalog(Source(path=str(tmp_path), classes=("Mass", "none")), labelled=True)
    assert catalog.table.iloc[:, :4].values.tolist() == [
        ["a.png", "Mass", "1", ""],
        ["b.png", "Mass", "1", ""],
        ["c.png", "none", "2", ""],
    ]
    assert catalog.pictures.find("c.png") == tmp_path / "images_002/images/c.png"
    assert read_catalog(Source(path=str(tmp_path)), labelled=True).dropped == {"several of the findings": 2}
    assert len(read_catalog(Source(path=str(tmp_path)), labelled=False).table) == 3
    with pytest.raises(InputError, match=r"row 3: .Mass\|Hernya"):
        read(tmp_path, text.replace("Hernia", "Hernya"))
