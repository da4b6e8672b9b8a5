"""The manual's JEM loop, through the real command."""

import pytest

from orchestrator.store import open_store
from search_spaces.loading import load_sweep
from tests.manual import examples_in
from tests.orchestrator.conftest import drive_sweep
from tests.orchestrator.driver.test_loop import story

ONLY = ["models.plain=null", "models.lit=null"]


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_a_diverging_loop_survives_kill_9_and_is_scored_as_reported(shell):
    with examples_in(shell.folder):
        drive_sweep(
            load_sweep(str(shell.folder / "loops.yaml"), ONLY), whole := open_store(str(shell.folder / "whole"))
        )
    driver = shell.start(f"run loops.yaml {' '.join(ONLY)} --json")
    shell.wait_for_line(driver, "runaway")
    for worker in shell.workers(driver):
        worker.kill()
    (trial,) = shell.finish(driver)["trials"]

    assert "crashed" in shell.err
    assert story(open_store(str(shell.folder / "sweeps")), "loops") == story(whole, "loops")
    shell("pull loops --model paper --to best")
    found = shell("evaluate best --allow-code --json")["metrics"]
    assert found["test/auroc"] == pytest.approx(trial["metrics"]["test/auroc"])
