"""A JEM with a user's parts, in a sweep."""

import sys

import numpy as np
import pytest
import torch

import jemsweep as api
from orchestrator.inputs.loading import load_inputs
from orchestrator.records.storage import Records
from search_spaces.loading import load_sweep
from tests.manual import examples_in
from tests.samples import tiny_sweep
from trainables.errors import InputError

BRIEF = {"epochs": 1, "epoch_steps": 3, "batch_size": 8}


def test_the_manuals_sampler_trains_and_its_model_predicts_without_it(drive, sweeps, jemsweep, tmp_path):
    brief = [f"models.momentum.{key}={value}" for key, value in (BRIEF | {"metrics": "[mine:f1]"}).items()]
    with examples_in(tmp_path):
        (trial,) = drive(load_sweep("parts.yaml", ["data.classes=[0,1]", "search.trials=1", *brief]), sweeps)["trials"]
        assert (trial["state"], list(trial["params"])) == ("finished", ["sgld.options.beta"])
        jemsweep("pull parts --model momentum --to best")
        jemsweep("sample best --allow-code --steps 2 --out drawn.png")

    np.save("images.npy", np.random.default_rng(0).random((2, 8, 8)))
    assert len(api.load("best").predict("images.npy")) == 2
    assert "jemsweep: mine:f1. " in jemsweep("evaluate best", status=2)
    assert "jemsweep: parts:Momentum. " in jemsweep("sample best --out drawn.png", status=2)
    assert not {"mine", "parts"} & sys.modules.keys()


class Stuck(api.JemMethod):
    def loss(self, images):
        loss, signals = super().loss(images)
        return loss, signals | {"trouble": float("nan") if self.settings.sgld.steps == 5 else 0}


def test_a_subclass_that_names_no_key_of_a_jem_has_its_remedies(drive, sweeps):
    model = BRIEF | {"method": f"{__name__}:Stuck", "guard": {"ladder": [{"steps_factor": 0.4}]}}
    (trial,) = drive(tiny_sweep(models={"mine": model}, search={"trials": 1}), sweeps)["trials"]
    assert (trial["state"], trial["restarts"]) == ("finished", 1)
    records = Records(sweeps, "tiny")
    assert records.read_sweep().effective_settings_of(records.read_trial("mine-000")).sgld.steps == 2


class OneChain(api.Sampler):
    def move(self, logp):
        self.chains = self.chains[:1]


class Flat(api.Start):
    def forward(self, count):
        return torch.zeros(count, 64)


def unreduced(logp_data, logp_samples):
    return logp_samples - logp_data


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sgld": {"sampler": f"{__name__}:Missing"}}, "Cannot import"),
        ({"sgld": {"sampler": {"values": [f"{__name__}:Flat", "langevin"]}}}, "subclass of jemsweep.Sampler"),
        ({"sgld": {"sampler": f"{__name__}:OneChain"}}, r"gives the shape \(1, 1, 8, 8\). It must give .* 8 images"),
        ({"sgld": {"start": f"{__name__}:Flat"}}, r"sgld.start is .*, which gives the shape \(8, 64\)"),
        ({"generative_loss": f"{__name__}:unreduced"}, "must give a tensor of one number"),
    ],
)
def test_a_wrong_part_is_refused_before_any_trial(keys, words):
    with pytest.raises(InputError, match=words):
        load_inputs(tiny_sweep(models={"jem": {"method": "jem"} | BRIEF | keys}))
