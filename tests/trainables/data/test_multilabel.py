"""Data with several findings to an image: its splits, folds, OOD sets and overview."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.samples import findings_sheet
from trainables.data.overview import overview
from trainables.data.prepare import prepare
from trainables.data.splits import stratified
from trainables.errors import InputError
from trainables.settings.sources import Data, Ood
from trainables.tasks import MultiLabel


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return Data(path=findings_sheet(tmp_path_factory.mktemp("findings")), multilabel=True, size=8, groups=("site",))


@pytest.fixture(scope="module")
def prepared(data):
    return prepare(data, {"turned": Ood(rotate=90)})


@pytest.mark.parametrize("seed", range(8))
def test_whole_patients_are_dealt_so_that_each_side_has_every_finding(seed):
    random = np.random.default_rng(seed)
    units = pd.Series(random.integers(0, 300, 600).astype(str))
    truth = (random.random((600, 5)) < [0.4, 0.2, 0.05, 0, 0]).astype(np.int8)
    for finding in (3, 4):  # which three patients each have
        truth[random.choice(units.drop_duplicates().index, 3, replace=False), finding] = 1
    shares = {"train": 0.7, "val": 0.15, "test": 0.15}
    sides = stratified.deal(units, truth, shares, seed)

    assert sides.groupby(units).nunique().max() == 1
    assert pd.DataFrame(truth).groupby(sides).sum().min(axis=None) >= 1
    assert dict(sides.value_counts(normalize=True)) == pytest.approx(shares, abs=0.02)
    assert dict(sides[truth[:, 0] == 1].value_counts(normalize=True)) == pytest.approx(shares, abs=0.03)
    order = random.permutation(600)
    assert stratified.deal(units[order], truth[order], shares, seed).sort_index().equals(sides)


def test_each_image_keeps_its_labels_and_groups(prepared):
    training = prepared.training()
    assert training.task == prepared.task == MultiLabel(3)
    for images in (training.train, training.val.images, prepared.split("test").images.some(5)):
        numbers = np.array([int(name.removesuffix(".png")) for name in images.names])
        expected = [numbers % 2, np.where(numbers % 10 == 1, -1, numbers % 3 == 0), numbers % 7 == 0]
        assert np.array_equal(images.labels, np.transpose(expected))
        assert np.array_equal(images.groups["site"] == "south", numbers // 4 % 2)
    assert training.val.ood["turned"].labels.tolist() == [-1] * len(training.val.images)


def test_the_overview_counts_as_the_sheet_does_and_describes_each_split(prepared):
    seen = overview(prepared)
    assert (seen["images"], seen["patients"], seen["no_finding"]) == (60, 30, 17)
    assert seen["per_class"] == {"Edema": 30, "Mass": 18, "Hernia": 9}
    assert seen["unknown"] == {"Edema": 0, "Mass": 6, "Hernia": 0}
    assert seen["age"] == {"q1": 27, "median": 34.5, "q3": 42}
    assert seen["groups"]["age"] == {"20-39": 40, "40-59": 20}
    assert sum(split["patients"] for split in seen["splits"].values()) == 30
    assert sum(split["groups"]["site"]["north"] for split in seen["splits"].values()) == 32


def test_a_held_out_finding_takes_its_images_and_its_column_along(data):
    prepared = prepare(data, {"hernia": Ood(classes=("Hernia",))})
    assert prepared.classes == ("Edema", "Mass")
    assert prepared.training().train.labels.shape[1] == 2
    assert not any(int(name[:-4]) % 7 == 0 for name in prepared.data.rows["image"])
    foreign = prepared.ood["hernia"].rows
    assert all(int(name[:-4]) % 7 == 0 for name in foreign["image"])
    assert set(foreign["unit"]).isdisjoint(prepared.data.rows.query("split == 'train'")["unit"])


def test_a_finding_too_rare_to_score_is_named_and_so_is_the_cost_of_narrowing(tmp_path):
    findings = ["Hernia|Mass", *["Mass", "Edema", "No Finding", "Edema|Mass"] * 10]
    rows = [f"{number}.png,{names},{number}" for number, names in enumerate(findings)]
    (tmp_path / "a.csv").write_text("\n".join(["Image Index,Finding Labels,Patient ID", *rows]))
    data = Data(path=str(tmp_path / "a.csv"), classes=("Edema", "Mass", "Hernia"), multilabel=True)
    [warning] = prepare(data, labels_only=True).cautions
    assert "'Hernia' is too rare to score" in warning
    assert "lacks in val and test" in warning
    [warning] = prepare(replace(data, multilabel=False, classes=("Edema", "Mass")), labels_only=True).cautions
    assert "costs 20 of 41 images" in warning
    assert "data.multilabel=true" in warning


@pytest.mark.parametrize("multilabel", [True, False])
def test_folds_hold_out_each_patient_once_and_never_touch_the_test_set(prepared, multilabel):
    if not multilabel:
        table = prepared.data.rows.drop(columns="findings")
        table["label"] = np.where(table["label"].str.contains("Edema"), "ill", "well")
        prepared = replace(prepared.with_set("data", replace(prepared.data, rows=table)), classes=("ill", "well"))
    table = prepared.data.rows
    prepared = prepared.with_resplits(k=3)
    assert prepared.fold_names == ("1", "2", "3")
    folds = [prepared.for_trial(fold=number) for number in (1, 2, 3)]
    for fold in folds:
        sides = fold.data.rows["split"]
        assert (sides == "test").equals(table["split"] == "test")
        assert sides.groupby(table["unit"]).nunique().max() == 1
        assert list(fold.split("val").ood["turned"].names) == list(fold.split("val").images.names)
    held_out = sum((fold.data.rows["split"] == "val").astype(int) for fold in folds)
    assert held_out.equals((table["split"] != "test").astype(int))


def test_a_patient_of_the_site_that_is_left_out_is_not_trained_on_at_another(prepared):
    table = prepared.data.rows.copy()
    traveller = table["unit"][(table["split"] == "train") & (table["group site"] == "north")].iloc[0]
    table.loc[table.index[table["unit"] == traveller][0], "group site"] = "south"
    prepared = prepared.with_set("data", replace(prepared.data, rows=table))
    prepared = prepared.with_resplits(by="site")
    assert prepared.fold_names == ("north", "south")
    fold = prepared.for_trial(fold=2)
    assert set(fold.training().val.images.groups["site"]) == {"south"}
    assert set(fold.training().train.groups["site"]) == {"north"}
    assert sorted(fold.data.rows["split"][table["unit"] == traveller]) == ["unused", "val"]


@pytest.mark.parametrize(
    ("k", "by", "message"),
    [(50, None, "too few patients for 50 folds"), (3, "site", "2 values of 'site'"), (0, "sit", "Did you mean 'site'")],
)
def test_impossible_folds_are_refused(prepared, k, by, message):
    with pytest.raises(InputError, match=message):
        prepared.with_resplits(k=k, by=by)
