from types import SimpleNamespace

import pytest

from orchestrator.records.sweep import SweepRecord
from orchestrator.report.blocks import Verdict
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.sections.pairs import pairs
from tests.reports import said, stored, truth
from tests.samples import tiny_sweep, trial

TRUTH = truth(60)


def verdict(**classifiers):
    models = {name: {"method": "classifier"} | own for name, own in classifiers.items()}
    sweep = tiny_sweep(models=models | {"jem": {"method": "jem", "energy_head": True}})
    shapes = {name: (1, *[model.data.size or 8] * 2) for name, model in sweep.models.items()}
    record = SweepRecord(
        id="",
        created=0,
        state="finished",
        document=sweep.document,
        classes=("a", "b"),
        shapes=shapes,
        fingerprints={},
        versions={},
        overview={"splits": {"train": {"images": 640}}},
    )
    comparison = ModelComparison(record.classes)
    for name, model in sweep.document["models"].items():
        comparison.add_model(name, [stored(TRUTH, said(TRUTH.labels, 1))], [trial(0, model=name)], model["method"])
    return pairs(SimpleNamespace(record=record, comparison=comparison)).all(Verdict)[0].text


def test_the_pair_is_the_classifier_with_the_jems_own_setup():
    said = verdict(wide={"network": {"width": 2}}, twin={"lr": 0.1})
    assert said.startswith("twin and jem are a like-for-like pair")
    assert "wide" not in said


@pytest.mark.parametrize(
    ("change", "aspect"),
    [
        ({"network": "mlp"}, "network"),
        ({"data": {"fraction": 0.5}, "epochs": 20}, "data size"),
        ({"augment": {"flip": True}}, "augmentation"),
        ({"batch_size": 32}, "number of steps"),
    ],
)
def test_there_is_no_pair_where_one_thing_differs(change, aspect):
    assert verdict(cnn=change) == f"No classifier is like for like with jem: the nearest, cnn, differs in its {aspect}."
