import json
import subprocess
import sys

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from search_spaces.loading import PRESETS, load_sweep
from trainables.errors import InputError


@pytest.fixture(scope="module")
def validator():
    printed = subprocess.check_output([sys.executable, "-m", "orchestrator", "check", "--schema"])
    schema = json.loads(printed)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def sweep_with(text):
    """As an editor reads it."""
    return {"name": "a", "data": "builtin:digits", "models": {"m": {"method": "jem"}}} | YAML(typ="safe").load(text)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_and_what_check_makes_of_it_are_valid(validator, preset, tmp_path):
    validator.validate(YAML(typ="safe").load(PRESETS[preset]))
    validator.validate(load_sweep(preset, [f"data.path={tmp_path}"]).document)


@pytest.mark.parametrize(
    "text",
    [
        "data: {path: 'builtin:digits', classes: [0, 1.5, true], exclude: masks, groups: site, uncertain: {a: drop}}",
        "ood: {a: 's3://bucket/a', b: null, c: {classes: [9]}}",
        "tests: {a: ['s3://bucket/a.csv', 's3://bucket/b.csv'], b: {path: 's3://bucket/b', labels: {Mass: 1}}}",
        "{search: null, tracking: null, seed: null}",
        "search: {halving: false, max_time: 1h30m, require: {val/auroc: {min: 0.9}}, objective: {val/auroc: 1}}",
        "search: {halving: true, max_time: 90, objective: [val/auroc, val/ece]}",
        "models: {a: null, m: {method: classifier, network: resnet18, guard: false, trials: 3, data: {size: 8}}}",
        "models: {m: {method: jem, recipe: sada, lr: {min: 1e-4, max: 1e-2, log: true}, try: [{sgld.steps: 3}]}}",
        "models: {m: {method: jem, recipe: {values: [hybrid, plain]}, recipes: {plain: {sgld: {steps: 3}}}}}",
        "models: {m: {method: jem, sgld: {start: {values: [uniform, classes]}}, guard: {ladder: [{clip: 1}]}}}",
        "models: {m: {method: classifier, network: {values: [wrn-10-2, {name: mlp, layers: 2}]}}}",
        "models: {m: {method: mc_dropout, network: {name: mlp, layer_dropout: {1: {min: 0.1, max: 0.2}}}}}",
        "models: {m: {method: 'mine:Smoothed', options: {smoothing: {min: 0, max: 1}}, network: 'mine:body'}}",
    ],
)
def test_what_jemsweep_takes_is_valid(validator, text):
    load_sweep(sweep_with(text))
    validator.validate(sweep_with(text))


@pytest.mark.parametrize(
    "text",
    [
        "serch: {}",
        "data: {path: 'builtin:digits', sise: 8}",
        "ood: {a: {classes: [9], use: never}}",
        "search: {trials: many}",
        "search: {trials: 0}",
        "search: {trials: {min: 1, max: 3}}",
        "models: {m: {lr: 0.1}}",
        "models: {m: {method: jam}}",
        "models: {m: {method: jem, sgld: {stepsize: 1}}}",
        "models: {m: {method: jem, lr: true}}",
        "models: {m: {method: jem, lr: {min: 0.1}}}",
        "models: {m: {method: jem, sgld: {steps: {values: [5, 0.5]}}}}",
        "models: {m: {method: jem, epochs: {values: [1, 2]}}}",
        "models: {m: {method: classifier, sgld: {steps: 5}}}",
        "models: {m: {method: classifier, recipe: sada}}",
    ],
)
def test_a_misspelt_key_or_a_wrong_value_is_not(validator, text):
    with pytest.raises(InputError):
        load_sweep(sweep_with(text))
    assert not validator.is_valid(sweep_with(text))
