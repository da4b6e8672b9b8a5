import pytest

EDITS_ITSELF = """
from pathlib import Path
from torch import nn

def body(shape):
    Path(__file__).write_text("raise RuntimeError('edited')")
    return nn.Flatten()
"""


@pytest.mark.slow
def test_workers_that_start_after_an_edit_run_the_code_that_the_sweep_began_with(shell):
    (shell.folder / "mine.py").write_text(EDITS_ITSELF)
    one_trial = "models.jem=null ood=null search.trials=1 models.cnn.epochs=1"
    sweep = shell(f"run tiny.yaml {one_trial} models.cnn.network=mine:body resources.workers=2 --json")
    assert sweep["state"] == "finished"
    assert "no trial used the edits" in shell.err
