"""External test sets: how their labels become the data's, and when they are not external."""

import numpy as np
import pytest
from PIL import Image

from tests.samples import findings_sheet, picture, save_pictures
from trainables.data.new_sets import labelled_set
from trainables.data.prepare import prepare
from trainables.errors import InputError
from trainables.settings.sources import Data, External, Source

FINDINGS = ["Pneumonia", "Pneumonia|Edema", "No Finding", "Edema", "Mass|Nodule", "Nodule"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("external")
    images = np.stack([picture(seed, 32) for seed in range(200, 240)])
    np.savez(folder / "two.npz", images=images, labels=np.arange(40) % 2)
    save_pictures(folder / "nih", [f"{number}.png" for number in range(6)], first=300)
    rows = [f"{number}.png,{names},{number},F" for number, names in enumerate(FINDINGS)]
    header = "Image Index,Finding Labels,Patient ID,Patient Gender"
    (folder / "nih/Data_Entry_2017.csv").write_text("\n".join([header, *rows]))
    save_pictures(folder / "folders", ["NORMAL/a.png", "1/b.png", "other/c.png"], first=400)
    return folder


def beside_two_classes(folder, name, **source):
    return prepare(Data(path=str(folder / "two.npz")), tests={"far": External(path=str(folder / name), **source)})


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"Pneumonia": "1", "No Finding": "0"}, {0: 1, 1: 1, 2: 0}),
        ({"pneumonia": "1", "none": "0"}, {0: 1, 1: 1, 2: 0, 3: 0, 4: 0, 5: 0}),
        ({"Mass": "1", "Nodule": "1", "No Finding": "0"}, {2: 0, 4: 1, 5: 1}),
        ({"Pneumonia": "1", "Edema": "0"}, {0: 1, 3: 0}),
    ],
)
def test_findings_are_narrowed_to_the_datas_classes(folder, labels, expected):
    prepared = beside_two_classes(folder, "nih", labels=labels)
    images = prepared.external_sets()["far"]
    assert {int(name[0]): label for name, label in zip(images.names, images.labels, strict=True)} == expected
    assert sum(prepared.external["far"].dropped.values()) == 6 - len(expected)
    assert images.shape == prepared.data.shape
    assert set(images.groups["sex"]) == {"F"}


def test_classes_match_by_name_unless_labels_say_otherwise_and_the_data_stays_as_it_was(folder):
    prepared = beside_two_classes(folder, "folders", labels={"normal": "0"})
    assert prepared.external["far"].rows[["image", "label"]].values.tolist() == [
        ["1/b.png", "1"],
        ["NORMAL/a.png", "0"],
    ]
    assert prepared.external["far"].dropped == {"class not the model's": 1}
    assert prepared.fingerprints["data"] == prepare(Data(path=str(folder / "two.npz"))).fingerprints["data"]


def test_a_finding_that_the_set_lacks_is_unknown(folder, tmp_path):
    data = Data(path=findings_sheet(tmp_path), multilabel=True, size=8, classes=("Mass", "Edema", "Hernia"))
    far = External(path=str(folder / "nih"), labels={"Nodule": "Mass"}, classes=("Mass", "Edema"))
    prepared = prepare(data, tests={"far": far})
    expected = [[0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 0], [-1] * 6]
    assert prepared.external_sets()["far"].labels.T.tolist() == expected
    assert any("far cannot score Hernia" in warning for warning in prepared.cautions)

    further = labelled_set(Source(path=far.path), prepared.preprocessing, ("Fracture", "Edema"), multilabel=True)
    assert further.images(classes=("Fracture", "Edema")).labels.T.tolist() == [[-1] * 6, expected[1]]


def test_a_set_may_be_the_folder_of_one_class(folder):
    prepared = beside_two_classes(folder, "folders/NORMAL", labels={"normal": "0"})
    assert prepared.external_sets()["far"].labels.tolist() == [0]
    assert any("all have the same label" in warning for warning in prepared.cautions)

    healthy = Source(path=str(folder / "folders/NORMAL"))
    findings = labelled_set(healthy, prepared.preprocessing, ("Mass", "Edema"), multilabel=True)
    assert findings.images(classes=("Mass", "Edema")).labels.tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, r"tests\.far: .* none of the model's classes .* `labels: \{THEIRS: OURS\}`"),
        ({"labels": {"Pnuemonia": "1"}}, "no class 'Pnuemonia'. Did you mean 'Pneumonia'"),
        ({"labels": {"Pneumonia": "ill"}}, "lead to 'ill', which is no class of the data"),
        ({"split": "test"}, "has no test split"),
    ],
)
def test_a_mistake_is_named(folder, source, message):
    with pytest.raises(InputError, match=message):
        beside_two_classes(folder, "nih", **source)


@pytest.mark.parametrize(("size", "ending"), [(32, "png"), (96, "jpg")])
def test_a_set_that_holds_a_training_image_is_refused_even_if_it_was_resized(folder, tmp_path, size, ending):
    table = prepare(Data(path=str(folder / "two.npz"))).data.rows

    def with_copy_of(split):
        row = int(table["image"][table["split"] == split].iloc[0])
        save_pictures(tmp_path, ["0/a.png", "1/b.png"], first=500)
        Image.fromarray(picture(200 + row, 32)).resize((size, size)).save(tmp_path / f"1/copy.{ending}")
        return beside_two_classes(folder, tmp_path)

    for split in ("train", "val"):
        with pytest.raises(InputError, match=r"tests\.far shares 1 of its 3 images .* 1/copy"):
            with_copy_of(split)
    assert any("1 images of the external set far are in the test split" in one for one in with_copy_of("test").cautions)
