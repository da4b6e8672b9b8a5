"""A rescued trial's figures stand beside the settings of its best epoch, wherever those are shown or copied."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.driver.jobs import new_trial
from orchestrator.records.storage import Records
from orchestrator.report.settings import settings_of
from orchestrator.search.scheduler import Scheduler, WorkItem
from orchestrator.sweep.continue_training import continue_training
from orchestrator.sweep.pilots import from_pilots
from orchestrator.tracking import contents
from tests.samples import tiny_document, tiny_sweep, trial
from trainables.training.progress import Restart

JEM = tiny_document()["models"]["jem"] | {"epochs": 1, "epoch_steps": 2, "lr": 0.002}


def restart(work, **changes):
    return Restart("runaway", "seen", work, 0, 0, changes, False, work)


@pytest.mark.parametrize(
    ("scores", "effective"),
    [
        ([0.9, 0.8, 0.7], {"lr": 2}),
        ([0.7, 0.9, 0.8], {"lr": 2, "slope_penalty": 1}),
        ([0.7, 0.8, 0.9], {"lr": 1, "slope_penalty": 1}),
        ([], {"lr": 1, "slope_penalty": 1}),
    ],
)
def test_only_the_remedies_before_the_best_epoch_count(scores, effective):
    restarts = [restart(15, slope_penalty=(0, 1)), restart(25, lr=(2, 1))]  # epochs end at 10, 20 and 30
    assert trial(0, scores, params={"lr": 2}, restarts=restarts).effective == effective


def test_a_later_remedy_is_neither_shown_nor_copied(finished, sweeps, jemsweep):
    finished(tiny_sweep(models={"jem": JEM}, ood={}, search={"trials": 1}), sweeps)
    records = Records(sweeps, "tiny")
    restarts = [restart(1, lr=(0.002, 0.001)), restart(3, slope_penalty=(0.0, 1.0))]  # its one epoch ends at 2
    record, rescued = records.read_sweep(), replace(records.read_trial("jem-000"), restarts=restarts)
    records.write_trial(rescued)
    sweeps.delete("tiny/summary.json")
    earned = rescued.params | {"lr": 0.001}

    (line,) = jemsweep("status tiny --json")["trials"]
    assert (line["effective"], line["restarts"], line["restarts_before_best"]) == (earned, 2, 1)
    shown = jemsweep("status tiny")
    assert ("lr→0.001" in shown, "slope_penalty→" in shown, "(rescued later)" in shown) == (True, False, True)
    assert ("lr=0.001" in settings_of(rescued), "slope_penalty" in settings_of(rescued)) == (True, False)
    logged = contents.params(record, rescued)
    assert (logged["effective.lr"], logged["effective.slope_penalty"]) == ("0.001", "0.0")

    search = Scheduler(record, [rescued]).searches["jem"]
    for task in (WorkItem("train", "jem", repeat=1), WorkItem("train", "jem", fold=1)):
        assert new_trial(record, search, task).params == earned
    following = tiny_sweep(name="next", models={"jem": JEM | {"start_from": "tiny/jem"}})
    assert from_pilots(Records(sweeps, "next"), following, None)[0] == {"jem": earned}

    jemsweep("pull tiny --model jem --to best")
    pulled = json.loads(Path("best/model.json").read_text())["settings"]
    longer = continue_training(records, "jem", "longer", ["epochs=2"])[0].document["models"]["jem"]
    assert [(one["lr"], one["slope_penalty"]) for one in (pulled, longer)] == [(0.001, 0)] * 2
    assert "slope_penalty" not in Path("best/MODEL_CARD.md").read_text()


def test_an_epoch_that_train_takes_over_keeps_the_settings_that_it_was_trained_with(finished, sweeps):
    finished(tiny_sweep(models={"jem": JEM}, ood={}, search={"trials": 1}), sweeps)
    continue_training(Records(sweeps, "tiny"), "jem", "longer", ["epochs=2", "lr=0.5"])
    record, copied = Records(sweeps, "longer").read_sweep(), Records(sweeps, "longer").read_trial("jem-000")
    assert (copied.effective, record.effective_settings_of(copied).lr) == ({"lr": 0.002}, 0.002)
    better = replace(copied.best, number=2, checkpoint=4, score=copied.best.score + 1)
    assert record.effective_settings_of(replace(copied, epochs=[*copied.epochs, better])).lr == 0.5
