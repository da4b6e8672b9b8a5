import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainables.data.batches import epoch_order
from trainables.data.overview import auroc_margin
from trainables.data.splits import by_patient
from trainables.evaluation.metrics import ood_detection
from trainables.settings.sources import Shares
from trainables.tasks import SingleLabel

SEEDS = st.integers(0, 10_000)


def table(seed, patients=300):
    random = np.random.default_rng(seed)
    unit = np.repeat(np.arange(patients), random.integers(1, 5, patients))
    label = random.choice(["a", "b", "c"], patients, p=[0.6, 0.3, 0.1])[unit]
    label[random.random(len(unit)) < 0.03] = "a"  # some patients have images of two classes
    return pd.DataFrame({"unit": [f"p{number}" for number in unit], "label": label, "split": ""})


@given(SEEDS)
def test_a_split_keeps_patients_whole_is_stratified_and_ignores_order(seed):
    rows = table(seed)
    split = by_patient.split(rows, Shares(), seed)
    assert split.groupby(rows["unit"]).nunique().max() == 1
    shares = pd.crosstab(rows["label"], split, normalize="index")
    assert np.abs(shares[["val", "test"]] - 0.15).max(axis=None) < 0.08
    assert by_patient.split(rows.sample(frac=1, random_state=0), Shares(), seed).sort_index().equals(split)
    assert not by_patient.split(rows, Shares(), seed + 1).equals(split)


@pytest.mark.parametrize(
    ("patients", "shares", "test"), [(1000, Shares(), 0.15), (30_000, Shares(), 0.05), (1000, Shares(test=0.3), 0.3)]
)
def test_the_default_share_suits_the_size(patients, shares, test):
    assert (by_patient.split(table(0, patients), shares, 0) == "test").mean() == pytest.approx(test, abs=0.005)


def test_three_patients_reach_every_split_and_one_trains():
    rows = pd.DataFrame({"unit": list("aaaaaaaabcd"), "label": list("xxxxxxxxxxy"), "split": ""})
    split = by_patient.split(rows, Shares(), 0)
    assert (set(split[:-1]), split.iloc[-1]) == ({"train", "val", "test"}, "train")


def test_given_splits_stay_and_a_missing_one_comes_out_of_training():
    rows = table(0)
    rows["split"] = np.where(rows["unit"] < "p2", "test", "train")
    split = by_patient.split(rows, Shares(), 0)
    assert ((split == "test") == (rows["split"] == "test")).all()
    assert set(split) == {"train", "val", "test"}


@given(SEEDS)
def test_an_ood_set_is_halved_by_patient(seed):
    rows = table(seed, 60)
    half = by_patient.halves(rows, seed)
    assert half.groupby(rows["unit"]).nunique().max() == 1
    assert abs((half == "val").sum() - len(rows) / 2) <= 2


@given(SEEDS)
def test_a_fraction_takes_whole_patients_of_every_class(seed):
    rows = table(seed)
    before = by_patient.shares_before(rows, seed)
    assert before.groupby(rows["unit"]).nunique().max() == 1
    assert rows["unit"][before < 0.3].nunique() == pytest.approx(90, abs=3)
    assert set(rows["label"][before < 0.001]) == {"a", "b", "c"}


def test_the_foreseen_interval_is_about_as_wide_as_a_simulated_one():
    random = np.random.default_rng(0)
    areas = [ood_detection(random.normal(1.466, 1, 60), random.normal(0, 1, 140)).auroc for _ in range(500)]
    test = pd.DataFrame({"unit": range(200), "label": ["ill"] * 60 + ["well"] * 140})
    assert auroc_margin(test, sorted(set(test["label"]))) == pytest.approx(1.96 * np.std(areas), rel=0.2)


def test_an_epoch_sees_each_image_once_unless_it_is_balanced():
    labels = np.repeat([0, 1], [1800, 205])
    assert len(np.unique(epoch_order(len(labels), 50, 0))) == 2000
    weights = SingleLabel(2).image_weights(labels)
    assert labels[epoch_order(len(labels), 50, 0, weights)].mean() == pytest.approx(0.5, abs=0.04)
