import sys

import pytest

import jemsweep as api
from orchestrator.export.pull import pull_models
from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import stage
from orchestrator.records.storage import Records
from orchestrator.report.results import Results
from orchestrator.report.sections.measures import measures
from orchestrator.store import open_store
from search_spaces.schema import SweepConfig
from tests.backbones import tiny_backbone
from tests.samples import tiny_sweep
from trainables.errors import InputError

CNN = {"method": "classifier", "epochs": 1, "warmup": 0, "scores": []}
JEM = CNN | {"method": "jem", "slope_penalty": 0, "sgld": {"steps": 1, "chains": 16, "buffer": 16}}
OWN = """
def mistakes(labels, probabilities):
    return (probabilities.argmax(axis=1) != labels).mean()

def each(labels, probabilities):
    return probabilities

auroc = mistakes
"""


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    (tmp_path / "my_metrics.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_metrics", None)


def test_the_measures_steer_and_are_reported_and_a_pulled_model_gives_the_same(drive, tmp_path):
    backbone, attack = tiny_backbone(), {"steps": 2, "images": 12}
    samples = {"backbone": backbone.name, "path": backbone.path, "count": 12, "steps": 2}
    require = {"val/samples/copies": {"max": 0.5}, "val/adversarial/accuracy": {"min": 0}}
    models = {
        "cnn": CNN | {"robustness": attack},
        "jem": JEM | {"robustness": attack, "samples": samples, "require": require},
    }
    sweep = tiny_sweep(models=models, ood={}, search={"trials": 1, "objective": {"my_metrics:mistakes": -1}})
    assert SweepConfig.parse(sweep.document).document == sweep.document
    assert sweep.references == ["my_metrics:mistakes"]
    records = Records(open_store(str(tmp_path / "sweeps")), "tiny")
    staged = stage(records, load_inputs(sweep), print)  # as for a cluster
    cnn, jem = drive(sweep, records.store, inputs=staged)["trials"]

    for split in ("val", "test"):
        assert cnn["metrics"][f"{split}/mistakes"] == pytest.approx(1 - cnn["metrics"][f"{split}/accuracy"])
    assert cnn["objective"] == -cnn["metrics"]["val/mistakes"]
    measured = [{name.split("/")[1] for name in one["metrics"] if name.startswith("val/")} for one in (cnn, jem)]
    assert [one & {"adversarial", "shifted", "samples"} for one in measured] == [set(), {"adversarial", "samples"}]

    (pulled,) = pull_models(records, tmp_path / "jem", "jem").values()
    for split in ("val", "test"):
        again = api.evaluate(tmp_path / "jem", split=split, allow_code=True)
        recorded = {name: value for name, value in jem["metrics"].items() if name.startswith(split)}
        assert {name: again[name] for name in recorded} == pytest.approx(recorded, abs=1e-6)
    for name in ("adversarial/accuracy", "shifted/3/ece", "samples/kid", "mistakes"):
        low, high = pulled.manifest.intervals[f"test/{name}"]
        assert low <= jem["metrics"][f"test/{name}"] <= high > low

    section = measures(Results(records, records.read_sweep(), records.read_trials().values()))
    tables = {block.name: block.rows for block in section.blocks if hasattr(block, "rows")}
    assert tables["adversarial"][1][4].value == jem["metrics"]["test/adversarial/accuracy"]
    assert tables["sample-quality"][0][3].value == jem["metrics"]["test/samples/kid"]
    assert [row[2] for row in tables["measure-differences"]][:2] == ["mistakes", "accuracy under attack"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CNN | {"samples": True}, "none from this model"),
        (JEM | {"samples": True, "network": {"name": "a/b", "frozen": True}}, "none from a model on a frozen"),
        (JEM | {"samples": "resnet18"}, "OWNER/NAME"),
        (JEM | {"samples": {"path": "/no/such/folder"}}, "samples: /no/such/folder has no config.json"),
        (CNN | {"robustness": {"radius": {"min": 0.1, "max": 1}}}, "robustness.radius .* cannot vary"),
        (CNN | {"robustness": {"radios": 1}}, "Did you mean 'radius'"),
        (CNN | {"objective": "val/adversarial/accuracy"}, "only for a model with `robustness: true`"),
        (CNN | {"robustness": True, "objective": "test/adversarial/accuracy"}, "test data must not steer"),
        (CNN | {"objective": "my_metrics:missing"}, "Cannot import my_metrics:missing"),
        (CNN | {"objective": "my_metrics:auroc"}, "val/auroc, which is taken"),
        (CNN | {"metrics": ["my_metrics:each"]}, "must give one number"),
        (CNN | {"metrics": ["my_metrics:each", "other:each"]}, "two functions of one name"),
        (CNN | {"metrics": ["f1"]}, "each as MODULE:NAME"),
    ],
)
def test_a_measure_that_cannot_be_taken_is_refused_before_training(model, message):
    with pytest.raises(InputError, match=message):
        load_inputs(tiny_sweep(models={"one": model}))


def test_an_own_objective_that_favours_guesses_brings_a_warning(caplog):
    load_inputs(tiny_sweep(models={"one": CNN | {"objective": "my_metrics:mistakes"}}))
    assert "give it the weight -1" in caplog.text
    with pytest.raises(InputError, match="Let it return its negative"):  # since a list has no weights
        load_inputs(tiny_sweep(models={"one": CNN | {"objective": ["val/auroc", "my_metrics:mistakes"]}}))
