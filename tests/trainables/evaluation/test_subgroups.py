import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from tests.predictions import table_of
from tests.reports import said, stored, truth
from trainables.evaluation import subgroups
from trainables.evaluation.subgroups import Gap, breakdown, groups_in

THRESHOLDS = np.array([0.5, 0.5])


def sites(seed, sizes, skills):
    """A table in which each site has its own size and separation. The model is calibrated at each."""
    random = np.random.default_rng(seed)
    site, skill = np.repeat(list("abcd")[: len(sizes)], sizes), np.repeat(skills, sizes)
    labels = random.integers(0, 2, len(site))
    return table_of(labels, skill * (skill * (labels - 0.5) + random.normal(size=len(site))), site=site)


def test_a_site_at_which_the_model_is_worse_is_pointed_out():
    found = breakdown(sites(0, [400, 400, 400], [2, 2, 0.7]), THRESHOLDS)
    first = found.gaps[0]
    assert (first.column, first.value, first.metric, found.comparisons) == ("site", "c", "auroc/1", 12)
    assert first.own == found.groups[2].estimates["auroc"].value < 0.75 < 0.9 < first.others
    assert first.difference.interval()[1] < 0


def test_two_groups_make_one_comparison_for_each_metric():
    assert breakdown(sites(0, [100, 100], [2, 2]), THRESHOLDS).comparisons == len(subgroups.COMPARED)


def test_small_equal_groups_seldom_raise_an_alarm():
    """A small group often scores perfectly, and then seems to have no sampling error."""
    assert sum(bool(breakdown(sites(seed, [26, 26, 300], [2.8] * 3), THRESHOLDS).gaps) for seed in range(30)) <= 1


def test_a_group_is_too_small_by_its_patients_and_is_then_not_compared():
    table = sites(0, [200, 200, 200], [2, 2, 0])
    table.ground_truth.patients[400:] = 400 + np.arange(200) % 9
    found = breakdown(table, THRESHOLDS)
    assert [(group.images, group.patients, group.too_small) for group in found.groups] == [
        (200, 200, False),
        (200, 200, False),
        (200, 9, True),
    ]
    assert not found.gaps


def test_only_the_commonest_values_of_a_column_are_scored(monkeypatch):
    monkeypatch.setattr(subgroups, "MOST_VALUES", 2)
    found = breakdown(sites(0, [50, 20, 60], [2] * 3))
    assert ([group.value for group in found.groups], found.unscored) == (["a", "c"], {"site": 1})


def test_a_column_with_one_value_makes_no_group():
    assert not list(groups_in(sites(0, [50], [2])))


def test_the_correction_is_holms():
    p_values = [0.0001, 0.3, 0.009, 0.011, 0.0099, 0.04]
    rejected, corrected, *_ = multipletests(p_values, method="holm")
    kept = subgroups._surviving([Gap("", "", "", 0, 0, None, p) for p in p_values])
    assert [gap.p for gap in kept] == pytest.approx(sorted(corrected[rejected]))
    assert len(kept) == 4


def test_the_others_are_all_the_other_groups_and_the_largest_gap_comes_first():
    table = sites(0, [500, 500, 15, 15], [0.7, 2.5, 0.5, 0.5])
    found, rest = breakdown(table, THRESHOLDS), table.ground_truth.groups["site"]
    gap = next(gap for gap in found.gaps if gap.metric == "auroc/1")
    rest = rest != gap.value
    assert gap.others == pytest.approx(roc_auc_score(table.ground_truth.labels[rest], table.probabilities[rest, 1]))
    sizes = [abs(gap.own - gap.others) for gap in found.gaps]
    assert len(sizes) > 2
    assert sizes == sorted(sizes, reverse=True)


def test_the_groups_of_a_column_are_averaged_over_the_same_findings_and_not_over_one_with_three_cases():
    known = truth(600, findings=3, groups={"view": np.repeat(["AP", "PA"], 300)})
    known.labels[:300, 2] = np.arange(300) < 3
    table = stored(known, said(known.labels, [2, 2, -2])).table
    for group in breakdown(table).groups:
        areas = [group.estimates[f"auroc/{number}"].value for number in (0, 1)]
        assert group.estimates["auroc"].value == pytest.approx(np.mean(areas))
        assert subgroups.metrics_in(group, table, None)["auroc"] == pytest.approx(np.mean(areas))
