"""What a sweep loads before it trains."""

import pytest
import torch
from safetensors.torch import load_file

from orchestrator.inputs.loading import load_inputs
from search_spaces.loading import load_sweep
from tests.samples import tiny_document, tiny_sweep
from trainables.errors import InputError

CNN = tiny_document()["models"]["cnn"]


def test_a_model_starts_from_pulled_weights_also_on_other_classes(drive, sweeps, jemsweep):
    drive(tiny_sweep(models={"cnn": CNN | {"network": {"width": 2}}}), sweeps)
    jemsweep("pull tiny --model cnn --to first")
    frozen = "models.cnn={method: classifier, init: first, epochs: 1, lr: 1e-12}"
    overrides = ["models.jem=null", "ood=null", "search={trials: 1}", frozen]
    for name, classes in (("same", "[0, 1, 2]"), ("other", "[5, 6, 7]")):
        drive(load_sweep("demo", [*overrides, f"name={name}", f"data.classes={classes}"]), sweeps)
        jemsweep(f"pull {name} --model cnn --to {name}")
    first, same, other = (load_file(f"{name}/model.safetensors") for name in ("first", "same", "other"))
    torch.testing.assert_close(same, first)
    assert [key for key in first if not torch.allclose(first[key], other[key])] == ["head.bias", "head.weight"]
    with pytest.raises(InputError, match=r"models\.cnn: init: .* another network"):
        load_inputs(load_sweep("demo", [*overrides, "models.cnn.network=mlp"]))


def test_models_of_two_sizes_each_get_their_own_first_weights(drive, sweeps, jemsweep):
    drive(tiny_sweep(models={"cnn": CNN}, search={"trials": 1}), sweeps)
    jemsweep("pull tiny --model cnn --to first")
    models = {f"at{size}": {"method": "classifier", "init": "first", "data": {"size": size}} for size in (8, 16)}
    sweep = tiny_sweep(models=models)
    inputs = load_inputs(sweep)
    same, larger = (load_file(inputs.first_weights(name, sweep.models[name].space.settings({}))) for name in models)
    assert ("head.weight" in same, "head.weight" in larger) == (True, False)
