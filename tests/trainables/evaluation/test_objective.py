import pytest

from trainables.evaluation.metric_names import direction
from trainables.evaluation.objective import why_unusable
from trainables.settings import Classifier


@pytest.mark.parametrize(
    "metric",
    [
        "val/ap/b",
        "val/robust/auroc",
        "val/robust/noisy/loss",
        "val/calibrated/ece",
        "val/ood/far/knn/auroc",
        "val/ood/far/Mine/fpr95",
    ],
)
@pytest.mark.parametrize("classes", [None, ["a", "b"]])
def test_what_may_steer_a_search(metric, classes):
    assert why_unusable(metric, Classifier(scores=("knn", "own:Mine")), ["far"], classes) is None


@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        ("val/ood/far/mass/auroc", "does not compute mass"),
        ("val/ood/far/pca/auroc", "does not compute pca"),
        ("val/epistemic", "classifier lacks"),
        ("val/ece/a", "several findings"),
        ("val/sensitivity", "only for a winner"),
        ("val/group/sex/F/auroc", "only for a winner"),
        ("external/far/auroc", "test data must not steer"),
        ("val/robust/aurc", "Did you mean 'val/robust/auroc'"),
    ],
)
def test_what_may_not_is_refused_with_the_reason(metric, reason):
    assert reason in why_unusable(metric, Classifier(scores=("knn",)), ["far"], ["a", "b"])


@pytest.mark.parametrize(
    ("metric", "sign"),
    [
        ("test/calibrated/ece", -1),
        ("val/robust/noisy/loss", -1),
        ("val/robust/auroc", 1),
        ("external/ece/auroc/loss", 1),
        ("external/auroc/brier", -1),
        ("test/group/loss/ece/auroc", 1),
        ("test/group/view/AP/PA/ece", -1),
    ],
)
def test_a_direction_is_the_metrics_whatever_stands_around_it(metric, sign):
    assert direction(metric) == sign
