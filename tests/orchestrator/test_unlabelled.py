"""A sweep with few labels, unlabelled images and a seen OOD set, from its file to all that shows it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from orchestrator.inputs.labels import label_counts
from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import stage, staged_inputs
from orchestrator.records.storage import Records
from orchestrator.report.page import Report
from orchestrator.report.results import Results
from orchestrator.sweep.create import check_same_sweep
from orchestrator.tracking import contents
from orchestrator.worker import train
from search_spaces.loading import load_sweep
from tests.backbones import tiny_backbone
from tests.samples import picture, tiny_document
from trainables.errors import InputError
from trainables.training.trainer import Trainer

CNN = {"method": "classifier", "epochs": 1, "batch_size": 8, "warmup": 0}
JEM = CNN | {"method": "jem", "outliers": 1, "sgld": {"steps": 1, "chains": 4, "buffer": 16}}


@pytest.fixture
def document(jemsweep):
    pictures = np.stack([picture(seed, 8) for seed in range(110)])
    np.savez("data.npz", images=pictures[:80], labels=np.arange(80) % 2)
    np.save("more.npy", pictures[60:])
    return tiny_document(
        data={"path": "data.npz", "labelled": 20, "unlabelled": "more.npy"},
        ood={"turned": {"rotate": 90}, "inverted": {"invert": True}},
        models={"cnn": CNN, "jem": JEM | {"data": {"labelled": 10}}},
        search={"trials": 1},
    )


@pytest.mark.slow
def test_a_cluster_trains_on_them_and_everything_shows_it(document, drive, sweeps, jemsweep, monkeypatch, caplog):
    trained, trainer_for = {}, train.trainer_for

    def watched(job, *others):
        trainer = trainer_for(job, *others)
        trained[job.task.model] = len(trainer.data.train), len(trainer.data.unlabelled), trainer.epoch_steps
        return trainer

    monkeypatch.setattr(train, "trainer_for", watched)
    sweep, records = load_sweep(document), Records(sweeps, "tiny")
    staged = stage(records, load_inputs(sweep), lambda line: None)
    Path("more.npy").rename("moved.npy")
    monkeypatch.setenv("JEMSWEEP_CACHE", "elsewhere")
    seen = drive(sweep, sweeps, inputs=staged_inputs(records, staged.staged))
    assert trained == {"cnn": (20, 36 + 30, 7), "jem": (10, 46 + 30, 7)}
    assert {trial["model"]: trial["seen_ood"] for trial in seen["trials"]} == {"cnn": [], "jem": ["turned"]}

    record, trials = records.read_sweep(), records.read_trials()
    counts = jemsweep("data tiny data.unlabelled=moved.npy --json")
    assert counts["labelled"] == record.overview["labelled"]
    assert counts["labelled"]["models"]["jem"] == {"patients": 10, "images": 10, "unlabelled": 76}
    assert (counts["labelled"]["baselines"]["images"], sum(counts["unlabelled"]["dropped"].values())) == (20, 20)
    assert "Seen by jem: turned." in jemsweep("status tiny")
    page = Report(Results(records, record, trials.values())).html(False).decode()
    assert "Seen by jem: turned." in page
    assert "Seen by cnn" not in page
    assert "fewer labelled patients than the baselines: jem (10)." in page
    assert "10 labelled images of 10 patients, and 76 images without labels" in page

    jem = trials["jem-000"]
    assert contents.params(record, jem)["data.labelled"] == "10"
    assert contents.tags(records, record, jem, [])["seen_ood"] == "turned"
    assert {one.dataset.name: one.tags[0].value for one in contents.datasets(record)}["data.unlabelled"] == "training"
    jemsweep("pull tiny --model jem --to best")
    card = Path("best/MODEL_CARD.md").read_text()
    assert all(words in card for words in ("at most 10 training patients", "more.npy", "Seen by this model: `turned`"))
    jemsweep("evaluate best --ood more=moved.npy")
    assert "Left out 47 of moved.npy" in caplog.text  # all but the three test images
    assert "Seen by this model: turned." in caplog.text

    check_same_sweep(record, load_sweep(document, ["data.unlabelled=moved.npy"]))
    with pytest.raises(InputError, match=r"data.unlabelled: was present, is now not set"):
        check_same_sweep(record, load_sweep(document, ["data.unlabelled=null"]))


@pytest.mark.slow
def test_a_density_on_a_frozen_backbone_learns_from_their_features(document):
    network = {"name": "tiny/timm-resnet", "path": tiny_backbone().path, "frozen": True}
    sweep = load_sweep(document | {"models": {"jem": CNN | {"method": "jem", "network": network}}})
    inputs, settings = load_inputs(sweep), sweep.models["jem"].space.settings({})
    first_weights, data = load_file(inputs.first_weights("jem", settings)), inputs.first.training()

    def trained(data):
        trainer = Trainer(settings, data, device=torch.device("cpu"), first_weights=first_weights)
        list(trainer.run())
        return torch.nn.utils.parameters_to_vector(trainer.method.model.parameters())

    others = replace(data.unlabelled, rows=np.minimum(data.unlabelled.rows, 80))  # all of the second file are its first
    assert torch.equal(trained(data), trained(data))
    assert not torch.equal(trained(data), trained(replace(data, unlabelled=others)))


def test_each_model_has_its_own_number_of_labels(document):
    sweep = load_sweep(document)
    counts = label_counts(sweep, load_inputs(sweep).first)["labelled"]["models"]
    assert [(one["images"], one["unlabelled"]) for one in counts.values()] == [(20, 0), (10, 76)]


def test_a_sweep_that_cannot_use_them_says_so(document):
    assert load_sweep(document).warnings == []
    assert "No model learns from data.unlabelled" in load_sweep(document, ["models.jem=null"]).warnings[0]
    with pytest.raises(InputError, match=r"data.unlabelled: .*gone.npy does not exist"):
        load_sweep(document, ["data.unlabelled=gone.npy"])
