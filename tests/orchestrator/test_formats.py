"""What earlier releases stored must open, whole. Never make these folders again: add one for a new format.

Format 1 holds a sweep in which `cnn` has finished and `jem` was stopped after an epoch, and the pulled `cnn`.
"""

import shutil
from pathlib import Path

import pytest

from orchestrator.pulling import pull
from orchestrator.records import Records
from orchestrator.store import open_store
from orchestrator.summary import status
from trainables.card import read_card
from trainables.model import Model, recorded_split

FORMATS = pytest.mark.parametrize("stored", sorted(Path(__file__).parents[1].glob("formats/*")), ids=lambda p: p.name)


@FORMATS
def test_a_pulled_model_scores_what_it_did(stored):
    card = read_card(stored / "pulled")
    split, every_ood_set = recorded_split(card, "test")
    recorded = {name: value for name, value in card.metrics.items() if name.startswith("test/")}
    assert every_ood_set
    assert Model.load(stored / "pulled").evaluate(split, "test").metrics == pytest.approx(recorded, abs=1e-3)


@FORMATS
def test_a_sweep_opens_and_goes_on_from_its_checkpoint(stored, drive, tmp_path):
    records = Records(open_store(str(shutil.copytree(stored / "sweeps", tmp_path / "sweeps"))), "tiny")
    assert [line["state"] for line in status(records)["trials"]] == ["finished", "stopped"]
    first_epoch = records.read_trials()["jem-000"].epochs[0]
    assert drive(records.read_sweep().sweep, records.store)["state"] == "finished"
    assert records.read_trials()["jem-000"].epochs[0] == first_epoch
    assert len(pull(records, tmp_path / "best")) == 2
