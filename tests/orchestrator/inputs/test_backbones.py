"""A sweep on a pretrained backbone, from the folder that holds it to a pulled model."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import get_model

from orchestrator.inputs.backbones import store_backbones
from orchestrator.inputs.features import with_features
from orchestrator.inputs.first_weights import backbone_size
from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.sizes import with_kept_sizes
from orchestrator.records.storage import Records
from orchestrator.sweep.create import record_for
from search_spaces.loading import load_sweep
from tests.backbones import SIZE, save_backbone
from tests.samples import tiny_sweep
from trainables.data.cache import cache_folder
from trainables.errors import InputError


@pytest.fixture
def folder(tmp_path):
    save_backbone("timm-resnet", tmp_path / "backbone")
    return tmp_path / "backbone"


def sweep_on(folder, **network):
    model = {"method": "classifier", "network": {"name": "tiny/resnet", "path": str(folder), **network}, "epochs": 1}
    return tiny_sweep(models={"net": model}, search={"trials": 1})


def save_weights(kind, folder, seed):
    """Returns the settings of a network that starts from them."""
    if kind == "backbone":
        save_backbone("timm-resnet", folder, seed)
        return {"name": "tiny/resnet", "path": str(folder)}
    torch.manual_seed(seed)
    torch.save(get_model("resnet18").state_dict(), folder / "weights.pth")
    return {"name": "resnet18", "pretrained": str(folder / "weights.pth")}


@pytest.mark.parametrize("kind", ["backbone", "torchvision"])
def test_a_started_sweep_keeps_the_weights_that_it_began_with(kind, tmp_path, sweeps):
    model = {"method": "classifier", "network": save_weights(kind, tmp_path, seed=0)}
    sweep = tiny_sweep(models={"net": model}, search={"trials": 1})
    records, first = Records(sweeps, sweep.name), load_inputs(sweep)
    record = record_for(records, sweep, first)
    store_backbones(records, first.weights)
    (cached,) = first.weights.values()
    cached.unlink()
    save_weights(kind, tmp_path, seed=1)

    assert load_inputs(sweep).backbones != first.backbones
    assert load_inputs(sweep, record, records).backbones == first.backbones
    cached.unlink()
    with pytest.raises(InputError, match="have changed since the sweep began"):
        load_inputs(sweep, record, Records(sweeps, "emptied"))


def test_features_are_computed_once_for_each_input_size(folder):
    said = []
    for size in (16, 16, 24):
        sweep = sweep_on(folder, frozen=True, input_size=size)
        with_features(sweep, load_inputs(sweep), said.append)
    assert len(said) == 2


@pytest.mark.parametrize("frozen", [True, pytest.param(1, marks=pytest.mark.slow)])
def test_a_pulled_model_needs_neither_the_backbones_folder_nor_the_cache(frozen, folder, drive, sweeps, jemsweep):
    sweep = sweep_on(folder, frozen=frozen)
    inputs = load_inputs(sweep)
    store_backbones(Records(sweeps, sweep.name), inputs.weights)
    (trial,) = drive(sweep, sweeps, inputs=inputs)["trials"]
    shutil.rmtree(folder)
    for file in [*inputs.weights.values(), *cache_folder().glob("*.features")]:
        file.unlink()

    jemsweep("pull tiny --model net --to best")
    found = jemsweep("evaluate best --json")["metrics"]
    assert found["test/loss"] == pytest.approx(trial["metrics"]["test/loss"], rel=1e-4)
    if frozen is not True:
        again = load_sweep("demo", ["models.jem=null", "models.cnn={method: classifier, init: best}"])
        assert backbone_size(again.models["cnn"], {}, None) == SIZE
        (first,) = load_inputs(again).weights.values()
        assert load_file(first).keys() == load_file("best/model.safetensors").keys() - {"head.weight", "head.bias"}


def test_files_are_read_at_the_backbones_size_unless_the_sweep_has_one(folder, tmp_path, sweeps):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (24, 12, 12), dtype=np.uint8)):
        (tmp_path / "images" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "images" / "ab"[number % 2] / f"{number}.png")
    network = {"name": "tiny/resnet", "path": str(folder)}
    models = {
        "own": {"method": "classifier", "network": network},
        "asked": {"method": "classifier", "network": network | {"input_size": 40}},
        "given": {"method": "classifier", "network": network, "data": {"size": 16}},
        "scratch": {"method": "classifier"},
    }
    keys = {"models": models, "ood": {}, "search": {"trials": 1}}
    sweep, records = tiny_sweep(data={"path": str(tmp_path / "images")}, **keys), Records(sweeps, "tiny")

    def sizes(inputs):
        return [shape[1] for shape in inputs.shapes.values()]

    inputs = load_inputs(sweep)
    assert sizes(inputs) == [SIZE, 40, 16, 64]
    assert sizes(load_inputs(tiny_sweep(**keys))) == [8, 8, 16, 8]  # of arrays

    started = replace(record_for(records, sweep, inputs), shapes=inputs.shapes | {"own": (1, 64, 64)}, table=None)
    assert sizes(load_inputs(sweep, started, records)) == [64, 40, 16, 64]
    assert sizes(load_inputs(with_kept_sizes(sweep, started))) == [64, 40, 16, 64]
