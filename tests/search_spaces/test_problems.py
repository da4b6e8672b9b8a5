import json
import re
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import torch

import jemsweep
from orchestrator.migrations.documents import migrate_document
from search_spaces import sections
from search_spaces.documents import to_yaml
from search_spaces.loading import load_sweep
from search_spaces.schema import SweepConfig
from tests.samples import digits, picture, tiny_sweep
from trainables import settings
from trainables.errors import InputError
from trainables.settings import METHODS, Classifier, Jem, Network, Pbp, Remedy, Sgld
from trainables.training.trainer import Trainer


def load(model, *overrides, started=lambda name: None):
    return load_sweep({"name": "a", "data": "builtin:digits"}, [f"models.m={{{model}}}", *overrides], started)


IGNORED = [  # the model, the key, a value, another value
    ("method: pbp", "lr", "0.01", "0.1"),
    ("method: pbp", "weight_decay", "0.01", "0.1"),
    ("method: pbp", "optimizer", "sgd", "adamw"),
    ("method: pbp", "balance", "weights", "none"),
    ("method: pbp, network: mlp", "network.dropout", "0.1", "0.2"),
    ("method: classifier", "momentum", "0.9", "0.5"),
    ("method: classifier", "guard.patience", "50", "100"),
    ("method: classifier, network: {name: resnet18, pretrained: true}", "standardize", "true", "false"),
    ("method: mc_dropout, network: {name: mlp, layers: 1, layer_dropout: {1: 0.1}}", "network.dropout", "0.3", "0.4"),
    ("method: jem, guard: false", "guard.patience", "50", "100"),
    ("method: jem", "augment_density", "false", "true"),
    ("method: jem", "input_noise", "0.001", "0.01"),
    ("method: jem, sgld: {fresh: 1}", "sgld.buffer", "100", "200"),
]


@pytest.mark.parametrize(("model", "key", "value", "other"), IGNORED)
def test_an_ignored_setting_is_refused_if_searched_and_warned_of_if_set(model, key, value, other):
    assert load(model).warnings == []
    (warning,) = load(model, f"models.m.{key}={value}").warnings
    assert warning.startswith(f"models.m.{key} is set but has no effect: ")
    with pytest.raises(InputError, match=f"models.m.{key} is searched but has no effect"):
        load(model, f"models.m.{key}={{values: [{value}, {other}]}}")


def test_a_default_written_by_hand_is_warned_of_unless_it_switches_the_setting_off():
    assert len(load("method: pbp, lr: 0.001").warnings) == 1
    assert load("method: pbp, momentum: 0, balance: none, standardize: false").warnings == []


def test_a_range_within_an_ignored_section_is_refused():
    with pytest.raises(InputError, match="layer_dropout is searched"):
        load("method: pbp, network: {name: mlp, layer_dropout: {1: {min: 0.1, max: 0.2}}}")


@pytest.mark.parametrize(
    "model",
    [
        "method: classifier, optimizer: {values: [adamw, sgd]}, momentum: {min: 0.5, max: 0.9}",
        "method: jem, input_noise: {min: 0.001, max: 0.02}, sgld: {noise: {values: [0.03, 0.01]}}",
        "method: jem, recipe: sada, augment: {rotate: 0}",
        "method: pbp, balance: {values: [none, sampling]}",
    ],
)
def test_a_setting_that_acts_somewhere_or_comes_from_a_recipe_is_no_problem(model):
    assert load(model).warnings == []


@pytest.mark.parametrize("method", METHODS)
def test_defaults_that_check_writes_out_bring_no_warning(method, tmp_path):
    dropout = ", network: {dropout: 0.1}" if method == "mc_dropout" else ""
    (tmp_path / "out.yaml").write_text(to_yaml(load(f"method: {method}{dropout}").document))
    assert load_sweep(str(tmp_path / "out.yaml")).warnings == []


def test_nor_do_those_of_a_recipe():
    assert SweepConfig.parse(load("method: jem, recipe: hybrid").document).warnings == []


@pytest.mark.parametrize("release", ["1", "2", "2f87b67"])
def test_defaults_that_an_earlier_release_stored_bring_no_warning(release):
    stored = Path(__file__).parents[1] / "formats" / release / "sweeps/tiny/sweep.json"
    record = json.loads(stored.read_text())
    migrate_document(record["document"])
    assert SweepConfig.parse(record["document"]).warnings == []


OTHER_VALUES = {
    "loss": "squared_error",
    "optimizer": "sgd",
    "lr": 0.5,
    "momentum": 0.9,
    "warmup": 0,
    "schedule": "cosine",
    "average": 0.9,
    "weight_decay": 0.1,
    "accumulate": 2,
    "standardize": True,
    "balance": "weights",
    "input_noise": 0.005,
    "augment_density": False,
    "network.dropout": 0.3,
}


@pytest.mark.parametrize(
    "model",
    [Classifier(), Jem(input_noise=0.001, sgld=Sgld(steps=1, buffer=64)), Pbp(network=Network(name="mlp", layers=1))],
    ids=lambda model: model.method,
)
def test_a_setting_is_called_ignored_exactly_if_it_leaves_the_weights_alone(model):
    model = model.changed({"batch_size": 8, "epochs": 1, "epoch_steps": 4, "fast": False})

    def weights(changes):
        trainer = Trainer(model.changed(changes), digits(), device=torch.device("cpu"))
        trainer.advance()
        return torch.cat([weight.flatten() for weight in trainer.method.model.parameters()])

    before = weights({})
    values = {key: value for key, value in OTHER_VALUES.items() if hasattr(model, key.split(".")[0])}
    inert = {key for key, value in values.items() if torch.equal(weights({key: value}), before)}
    assert inert == model.ignored().keys() & values.keys()


def test_pbp_has_no_remedy_since_it_has_no_rate():
    assert Pbp().remedied(Remedy(lr_factor=0.5)) == {}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("models.m={method: classifier, batch_size: 100000000}", "models.m.batch_size should be at most 65,536"),
        (f"models.m.epochs={10**21}", "models.m.epochs should be at most 1,000,000"),
        (f"models.m.sgld.buffer={10**12}", "models.m.sgld.buffer should be at most 10,000,000"),
        ("models.m.sgld.steps={min: 1, max: 1000000}", "models.m.sgld.steps should be at most 10,000"),
        ("models.m.lr={values: [0.1, 1e300, 0.2]}", "models.m.lr should be at most"),
        ("models.m.lr=1e-300", "models.m.lr should be at least 1e-12"),
        ("models.m.guard.ladder=[{lr_factor: 1e9}]", "models.m.guard.ladder.0.lr_factor should be at most 1,000"),
        ("models.m.resources.cpus=1e9", "models.m.resources.cpus should be at most 1,024"),
        ("timeouts.lease=0.000001", "timeouts.lease should be at least 1 s, "),
        ("search.max_time=9999d", "search.max_time should be at most 31,536,000 s, "),
        ("search.objective={val/auroc: -1e308}", "search.objective.val/auroc should be at least -1,000,000"),
    ],
)
def test_a_value_past_its_limit_is_refused(override, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load("method: jem", override)


def test_a_rate_far_above_the_usual_is_taken_with_a_warning():
    assert load("method: jem, lr: 1000").warnings == ["models.m.lr is 1000.0. Above 10, training is likely to diverge."]


def test_every_number_has_both_bounds():
    kinds = [kind for module in (settings, sections) for kind in vars(module).values() if isinstance(kind, type)]
    numbers = [
        (kind.__name__, field.name, field.metadata["bounds"].keys())
        for kind in kinds
        if issubclass(kind, settings.Settings) and kind is not sections.Ood  # whose `limit` only takes fewer images
        for field in fields(kind)
        if field.metadata
    ]
    assert len(numbers) > 100
    assert [number for number in numbers if not (number[2] & {"ge", "gt"} and number[2] & {"le", "lt"})] == []


def test_a_stored_sweep_opens_and_extends_with_what_is_now_refused():
    model = "method: pbp, epochs: 1000000000, lr: {min: 0.1, max: 0.2}"
    document = load("method: pbp").document
    document["models"]["m"] |= {"epochs": 10**9, "lr": {"min": 0.1, "max": 0.2}}
    stored = SweepConfig.parse(document)
    assert len(stored.warnings) == 2
    assert load(model, "search.trials=9", started=lambda _: stored).models["m"].trials == 9
    with pytest.raises(InputError, match=r"timeouts\.lease"):
        load(model, "timeouts.lease=0.001", started=lambda _: stored)


def test_a_pulled_model_predicts_alike_with_values_past_the_bounds(tmp_path):
    pulled = Path(__file__).parents[1] / "formats/3/pulled"
    copy = shutil.copytree(pulled, tmp_path / "pulled")
    manifest = json.loads((copy / "model.json").read_text())
    manifest["settings"] |= {"lr": 1e-30, "epochs": 10**9, "momentum": 1.5}
    (copy / "model.json").write_text(json.dumps(manifest))
    assert jemsweep.load(copy).predict([picture()]).equals(jemsweep.load(pulled).predict([picture()]))


def test_an_entry_of_try_that_sets_something_in_vain_is_named():
    model = {"method": "classifier", "try": [{"optimizer": "sgd", "momentum": 0.9}, {"momentum": 0.9}]}
    (warning,) = tiny_sweep(models={"m": model}).warnings
    assert warning.startswith("models.m.try.1.momentum is set but has no effect")
