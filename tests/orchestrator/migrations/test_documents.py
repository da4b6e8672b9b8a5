"""A sweep that an earlier release began keeps the defaults that it began with."""

import json
import shutil
from copy import deepcopy
from pathlib import Path

from orchestrator.records.lookup import sweep_for
from orchestrator.records.storage import Records
from orchestrator.sweep.create import record_for
from orchestrator.sweep.gather import gathered
from search_spaces.changes import differences
from tests.samples import tiny_document

NETWORK = {"name": "mlp", "layers": 2, "units": 16}
FILE = tiny_document(
    models={
        "cnn": {"method": "classifier", "network": NETWORK, "epochs": 2, "lr": 0.01, "warmup": 0},
        "jem": {"method": "jem", "network": NETWORK, "epochs": 4, "sgld": {"steps": 2, "chains": 8, "buffer": 16}},
    },
    search={"trials": 1, "objective": "val/loss", "halving": False},
)


def test_running_its_file_again_changes_only_what_is_asked_for(sweeps):
    def penalty(*overrides, model="jem"):
        return sweep_for(FILE, overrides, sweeps).document["models"][model]["slope_penalty"]

    shutil.copytree(Path(__file__).parents[2] / "formats/3/sweeps/tiny", "sweeps/tiny")
    records, again = Records(sweeps, "tiny"), sweep_for(FILE, [], sweeps)
    assert differences(records.read_sweep().sweep, again) == {}

    records.write_sweep(record_for(records, again, gathered(records, again, None)))
    assert (penalty(), penalty("models.jem.slope_penalty=2"), penalty("models.jem.recipe=slope")) == (0, 2, 1)
    assert penalty("name=new") == penalty("models.more.method=jem", model="more") == 1


def test_its_models_keep_the_recipes_that_they_began_with(sweeps):
    shutil.copytree(Path(__file__).parents[2] / "formats/3/sweeps/tiny", "sweeps/tiny")
    again = sweep_for(FILE, ["models.jem.recipe=original", "models.more={method: jem, recipe: original}"], sweeps)
    assert list(differences(Records(sweeps, "tiny").read_sweep().sweep, again)) == ["models.more"]
    assert [again.document["models"][name]["schedule"] for name in ("jem", "more")] == ["constant", "steps"]


def edited(name, edit):
    path = Path("sweeps/tiny", name)
    stored = json.loads(path.read_text())
    edit(stored)
    path.write_text(json.dumps(stored))


def test_a_trial_from_before_a_change_keeps_its_loss_and_a_sampler_that_was_searched_whole(sweeps):
    def steer(sweep):
        before = deepcopy({key: sweep["document"][key] for key in ("models", "search")})
        before["models"]["jem"]["sgld"] = {"values": [{"steps": 2}, {"steps": 3}]}
        sweep["changes"].append({"time": 1.0, "keys": {}, "before": before})

    shutil.copytree(Path(__file__).parents[2] / "formats/3/sweeps/tiny", "sweeps/tiny")
    edited("sweep.json", steer)
    edited("trials/jem-000/trial.json", lambda trial: trial.update(params={"sgld": {"steps": 3}}))
    records = Records(sweeps, "tiny")
    record, trial = records.read_sweep(), records.read_trial("jem-000")
    settings = record.settings_of(trial)
    assert (settings.outliers, settings.generative_weight, settings.sgld.start) == (0, 1, "uniform")
    assert record.trained_under(trial).space.point_of(settings) == trial.params


def test_a_default_that_it_keeps_brings_no_warning(sweeps):
    shutil.copytree(Path(__file__).parents[2] / "formats/3/sweeps/tiny", "sweeps/tiny")
    overrides = ["models.cnn.guard.enabled=false", "models.jem.network={name: some/backbone, frozen: true}"]
    assert [sweep_for(source, overrides, sweeps).warnings for source in (FILE, "tiny")] == [[], []]
