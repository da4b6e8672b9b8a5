"""Subgroups of the images, and columns that alone predict the label."""

import numpy as np
import pandas as pd
import pytest

from tests.samples import findings_sheet, picture
from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data.checks.shortcuts import predicting_columns, warnings_of
from trainables.data.importers.catalog import table_of
from trainables.data.prepare import prepare
from trainables.data.sheets.groups import group_values
from trainables.data.table import ImageTable
from trainables.errors import InputError
from trainables.settings.sources import Data


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (
            "Patient Age",
            ["19", "20", "045Y", "030M", "79,5", "414", ""],
            ["0-19", "20-39", "40-59", "0-19", "60-79", "", ""],
        ),
        ("age", ["25", "90+", ">89", "85 or more", "over 79", "≥ 90 years"], ["20-39", *["80 and over"] * 5]),
        (
            "age",
            ["25", "4.5E+01", "<1", "under 20", "40-49", "65+"],
            ["20-39", "40-59", "0-19", "0-19", "40-59", "65+"],
        ),
        ("age", ["<18", "18-64", "65+"], ["<18", "18-64", "65+"]),
        ("age", ["40-49", "adult", "NA"], ["40-49", "adult", ""]),
        ("Gender", ["Male", "M", "M", "female", "Unknown"], ["M", "M", "M", "female", ""]),
        ("site", ["North", "north.", "North", "\uff2eorth", "#N/A"], [*["North"] * 4, ""]),
    ],
)
def test_cells_become_groups(column, cells, expected):
    assert list(group_values(column, pd.Series(cells))) == expected


def test_a_group_may_be_a_dicom_tag_by_its_name_or_its_number(tmp_path):
    for number in range(16):
        path = tmp_path / "ab"[number % 2] / f"{number}.dcm"
        path.parent.mkdir(exist_ok=True)
        tags = {"Manufacturer": f"Maker {number % 4}"} if number else {}
        save_dicom(path, picture(number, 8), 8, PatientID=str(number), PatientSex="F", **tags)
    prepared = prepare(Data(path=str(tmp_path), size=8, groups=("manufacturer", "(0008,0070)", "PatientSex")))
    images = prepared.data.images()
    numbers = [int(name[2:-4]) for name in images.names]
    expected = [f"Maker {number % 4}" if number else "" for number in numbers]
    assert list(images.groups["manufacturer"]) == list(images.groups["(0008,0070)"]) == expected
    assert set(images.groups["PatientSex"]) == set(images.groups["sex"]) == {"F"}


def test_a_group_that_is_not_there_or_too_fine_is_refused(tmp_path, monkeypatch):
    path = findings_sheet(tmp_path, 12)
    with pytest.raises(InputError, match=r"names 'sites', but .* no such column.* Did you mean 'site'"):
        prepare(Data(path=path, multilabel=True, groups=("sites",)))
    monkeypatch.setattr("trainables.data.checks.groups.MOST_VALUES", 5)
    with pytest.raises(InputError, match="6 different values"):
        prepare(Data(path=path, multilabel=True, groups=("patient",)))


def part(labels, units, **columns):
    names = [str(number) for number in range(len(labels))]
    groups = {f"group {name}": values for name, values in columns.items()}
    return ImageTable(table_of(names, label=labels, unit=units, split="train", **groups), {})


def test_a_column_that_predicts_the_label_is_pointed_out_with_its_auroc():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 1000)
    site = np.where(random.random(1000) < 0.85, labels, 1 - labels)
    data = part(labels, np.arange(1000), site=site, room=random.integers(0, 150, 1000))
    found = predicting_columns(data.groups, data.rows["unit"], {"1": labels})
    assert list(found) == ["group/site"]
    assert found["group/site"]["classes"] == {"1": pytest.approx(0.85, abs=0.03)}
    [warning] = warnings_of(found)
    assert "'site' alone predicts the label" in warning


def test_chance_raises_no_alarm_with_few_patients_who_have_many_images():
    for seed in range(20):
        random = np.random.default_rng(seed)
        labels, site, room = (random.integers(0, values, 20).repeat(10) for values in (2, 2, 15))
        data = part(labels, np.arange(200) // 10, site=site, room=room)
        assert not predicting_columns(data.groups, data.rows["unit"], {"1": labels})
