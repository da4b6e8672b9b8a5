"""The store's copy of a sweep's inputs."""

from pathlib import Path

import numpy as np
import pytest

from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import reachable_inputs, scratch_records, stage, staged_inputs
from orchestrator.records.sweep import Records
from tests.samples import picture, tiny_document, tiny_sweep
from trainables.errors import InputError

CNN = tiny_document()["models"]["cnn"]


def test_a_machine_without_the_data_goes_on_from_the_stores_copy(drive, store, jemsweep, monkeypatch):
    np.savez("a.npz", images=np.stack([picture(seed, 8) for seed in range(60)]), labels=np.arange(60) % 2)
    sweep = tiny_sweep(data={"path": str(Path("a.npz").absolute())}, ood={"blurred": {"blur": 1}}, models={"cnn": CNN})
    records, local = Records(store, "tiny"), load_inputs(sweep)
    Path("a.npz").unlink()
    with pytest.raises(InputError, match="not on this machine"):
        reachable_inputs(records, sweep)
    stage(records, local, print)
    monkeypatch.setenv("JEMSWEEP_CACHE", "elsewhere")
    seen = drive(sweep, store, inputs=reachable_inputs(records, sweep))
    assert records.read_sweep().fingerprints == local.first.fingerprints
    jemsweep(f"pull tiny --model cnn --to best --store {store.address()}")
    metrics = next(trial["metrics"] for trial in seen["trials"] if trial["id"] == seen["best"]["cnn"])
    recorded = {name: value for name, value in metrics.items() if name.startswith("test/")}
    assert {"test/auroc", "test/ood/blurred/msp/auroc"} <= recorded.keys()
    assert jemsweep("evaluate best --json")["metrics"] == recorded


def test_images_that_are_staged_for_an_estimate_go_with_it_even_when_it_fails(store):
    def estimate():
        with scratch_records(store, "tiny") as records:
            stage(records, load_inputs(tiny_sweep()), print)
            assert staged_inputs(records).first.preprocessing.detected_range == (0, 16)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        estimate()
    assert [key for folder in store.folders() for key in store.keys(folder)] == []
