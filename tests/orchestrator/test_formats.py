"""What earlier releases stored must open, whole. Never make these folders again: add one for a new format.

Each holds a sweep in which `cnn` has finished and `jem` was stopped halfway, and the pulled `cnn`.
"""

import shutil
from pathlib import Path

import pytest

from orchestrator.pulling import pull
from orchestrator.records import Records
from orchestrator.report import Report, Results
from orchestrator.scoring import Pulled
from orchestrator.store import open_store
from orchestrator.summary import status

FORMATS = pytest.mark.parametrize("stored", sorted(Path(__file__).parents[1].glob("formats/*")), ids=lambda p: p.name)


@FORMATS
def test_a_pulled_model_scores_what_it_did(stored):
    pulled = Pulled(stored / "pulled")
    split, every_ood_set = pulled.split("test")
    recorded = {name: value for name, value in pulled.card.metrics.items() if name.startswith("test/")}
    assert every_ood_set
    assert pulled.model.evaluate(split, "test").metrics == pytest.approx(recorded, abs=1e-3)
    assert pulled.screener(0.2).predict(split.images.take(slice(None))[:, 0]).review.mean() == pytest.approx(
        0.2, abs=0.15
    )


@FORMATS
def test_a_sweep_opens_and_goes_on_from_its_checkpoint(stored, drive, tmp_path):
    records = Records(open_store(str(shutil.copytree(stored / "sweeps", tmp_path / "sweeps"))), "tiny")
    assert [line["state"] for line in status(records)["trials"]] == ["finished", "stopped"]
    first_epoch = records.read_trials()["jem-000"].epochs[0]
    assert b"cnn" in Report(Results(records, records.read_sweep(), records.read_trials().values())).html()
    assert drive(records.read_sweep().sweep, records.store, report=True)["state"] == "finished"
    assert b"Honest confidence." in records.store.read(records.report_key(images=True))
    assert records.read_trials()["jem-000"].epochs[0] == first_epoch
    assert len(pull(records, tmp_path / "best")) == 2
