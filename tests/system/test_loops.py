"""The manual's JEM loop, through the real command."""

import pytest

from orchestrator.store import open_store
from search_spaces.loading import load_sweep
from tests.manual import examples_in
from tests.orchestrator.conftest import drive_sweep
from tests.orchestrator.driver.test_loop import story

ONLY = ["models.plain=null", "models.lit=null"]
# The trial is too short to be killed from outside at a known step. This dies once, in mid-epoch, after a rescue.
DYING = """
import itertools, os, pathlib, signal
import paper

def train(model, trial):
    log, steps, died = trial.log, itertools.count(), pathlib.Path({mark!r})

    def log_and_die(**signals):
        log(**signals)
        if trial.options["lr"] < 0.01 and next(steps) == 25 and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    trial.log = log_and_die
    paper.train(model, trial)
"""


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_a_diverging_loop_survives_kill_9_and_is_scored_as_reported(shell):
    with examples_in(shell.folder):
        drive_sweep(
            load_sweep(str(shell.folder / "loops.yaml"), ONLY), whole := open_store(str(shell.folder / "whole"))
        )
    (shell.folder / "dying.py").write_text(DYING.format(mark=str(shell.folder / "died")))
    (trial,) = shell(f"run loops.yaml {' '.join(ONLY)} models.paper.loop=dying:train --json")["trials"]

    assert "crashed" in shell.err
    assert story(open_store(str(shell.folder / "sweeps")), "loops") == story(whole, "loops")
    shell("pull loops --model paper --to best")
    found = shell("evaluate best --allow-code --json")["metrics"]
    assert found["test/auroc"] == pytest.approx(trial["metrics"]["test/auroc"])
