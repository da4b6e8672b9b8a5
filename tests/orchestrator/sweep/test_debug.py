"""`debug` runs a trial as its worker did, in this process, and leaves the store as it is."""

import sys
import traceback
from pathlib import Path

import pytest

from orchestrator.records.storage import Records
from tests.orchestrator.driver.test_loop import RESCUED
from tests.samples import tiny_sweep

MINE = """
import os
import torch.nn.functional as F
from jemsweep import GradientMethod

class Fragile(GradientMethod):
    calls = 0

    def loss(self, images):
        Fragile.calls += 1
        if Fragile.calls > int(os.environ["LASTS"]):
            raise ValueError("mine broke")
        print("a step of mine")
        loss = F.cross_entropy(self.net(images).logits, self.labels)
        return loss, {"cross_entropy": loss}
"""


def contents(store):
    return {key: store.read(key) for key in store.keys("tiny")}


def test_a_failed_trial_goes_on_from_its_checkpoint_to_the_users_line(drive, sweeps, jemsweep, monkeypatch, capsys):
    Path("fragile.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("LASTS", "5")
    model = {"method": "fragile:Fragile", "epochs": 3, "epoch_steps": 4}
    drive(tiny_sweep(models={"m": model}, search={"trials": 1}, code=str(Path.cwd())), sweeps)
    before = contents(sweeps)

    with pytest.raises(ValueError, match="mine broke") as raised:
        jemsweep("debug tiny --trial m-000")
    last = traceback.extract_tb(raised.tb)[-1]
    assert (Path(last.filename).name, last.lineno) == ("fragile.py", 12)

    capsys.readouterr()
    monkeypatch.setenv("LASTS", "1000")
    mended = jemsweep("debug tiny --trial m-000 --json")
    assert (mended["from_step"], [one["epoch"] for one in mended["epochs"]], mended["state"]) == (4, [2, 3], "finished")
    assert jemsweep("debug tiny --trial m-000 --from-start --epochs 1").count("a step of mine") == 4
    assert "Did you mean 'm-000'" in jemsweep("debug tiny --trial m-00", 2)
    assert contents(sweeps) == before


@pytest.mark.slow
def test_a_rescued_trial_comes_out_as_it_was_recorded(drive, sweeps, jemsweep):
    drive(RESCUED, sweeps)
    recorded = [(epoch.undone, epoch.metrics) for epoch in Records(sweeps, "tiny").read_trial("jem-000").epochs]
    for flags in ("", "--from-start"):
        again = [
            (one["undone"], one["metrics"]) for one in jemsweep(f"debug tiny --trial jem-000 {flags} --json")["epochs"]
        ]
        assert again == recorded[0 if flags else -len(again) :] != []
