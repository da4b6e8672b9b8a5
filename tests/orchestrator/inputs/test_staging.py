"""The store's copy of a sweep's inputs."""

from pathlib import Path

import numpy as np
import pytest

from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.staging import on_this_machine, reachable_inputs, scratch_records, stage, staged_inputs
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from orchestrator.sweep.create import record_for
from tests.samples import findings_sheet, picture, tiny_document, tiny_sweep
from trainables.data.overview import overview
from trainables.errors import InputError

CNN = tiny_document()["models"]["cnn"]


def test_a_machine_without_the_data_goes_on_from_the_stores_copy(drive, store, jemsweep, monkeypatch):
    np.savez("a.npz", images=np.stack([picture(seed, 8) for seed in range(60)]), labels=np.arange(60) % 2)
    sweep = tiny_sweep(data={"path": str(Path("a.npz").absolute())}, ood={"blurred": {"blur": 1}}, models={"cnn": CNN})
    records, local = Records(store, "tiny"), load_inputs(sweep)
    Path("a.npz").unlink()
    with pytest.raises(InputError, match="not on this machine"):
        reachable_inputs(records, sweep)
    records.write_sweep(record_for(records, sweep, stage(records, local, print)))
    monkeypatch.setenv("JEMSWEEP_CACHE", "elsewhere")
    seen = drive(sweep, store, inputs=reachable_inputs(records, sweep))
    assert records.read_sweep().fingerprints == local.first.fingerprints
    jemsweep(f"pull tiny --model cnn --to best --store {store.address()}")
    metrics = next(trial["metrics"] for trial in seen["trials"] if trial["id"] == seen["best"]["cnn"])
    recorded = {name: value for name, value in metrics.items() if name.startswith("test/")}
    assert {"test/auroc", "test/ood/blurred/msp/auroc"} <= recorded.keys()
    assert jemsweep("evaluate best --json")["metrics"] == recorded


def test_a_node_gets_findings_groups_folds_external_sets_and_shifted_copies(tmp_path, monkeypatch):
    data = {"path": findings_sheet(tmp_path / "ours"), "multilabel": True, "size": 8, "fit": "pad"}
    search = {"objective": "val/robust/auroc", "fold_by": "site"}
    tests = {"other": {"path": findings_sheet(tmp_path / "theirs", 12, first=100)}}
    sweep = tiny_sweep(data=data, ood={}, tests=tests, models={"cnn": CNN}, search=search)
    records, local = Records(open_store(str(tmp_path / "store")), "tiny"), load_inputs(sweep)

    def seen(prepared):
        fold = prepared.with_resplits(by="site").for_trial(fold=2).training()
        sets = [fold.train, fold.val.images, *fold.val.shifted.values(), *prepared.external_sets().values()]
        contents = [(one.take(slice(None)).tobytes(), one.labels.tolist(), list(one.groups["site"])) for one in sets]
        return contents, prepared.preprocessing, prepared.fingerprints, overview(prepared)

    expected = seen(local.first)
    index = stage(records, local, print).staged
    monkeypatch.setenv("JEMSWEEP_CACHE", str(tmp_path / "node"))
    fetched = on_this_machine(records, staged_inputs(records, index), "cnn").first
    assert all(part.pixels.path.is_relative_to(tmp_path / "node") for part in fetched.sets.values())
    assert len(expected[0]) == 7
    assert seen(fetched) == expected


def test_images_that_are_staged_for_an_estimate_go_with_it_even_when_it_fails(store):
    def estimate():
        with scratch_records(store, "tiny") as records:
            index = stage(records, load_inputs(tiny_sweep()), print).staged
            assert staged_inputs(records, index).first.preprocessing.detected_range == (0, 16)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        estimate()
    assert [key for folder in store.folders() for key in store.keys(folder)] == []
