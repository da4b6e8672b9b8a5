"""What a person is told while a sweep runs, and what only the log keeps."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from orchestrator.driver import announcer
from orchestrator.driver.announcer import Announcer
from orchestrator.driver.log import read_log
from orchestrator.records.storage import Records
from tests.samples import tiny_sweep, trial
from trainables.errors import InputError


@pytest.fixture
def lines():
    return []


@pytest.fixture
def announce(lines):
    return Announcer(SimpleNamespace(say=lines.append, step=lines.append, note=lambda line: None))


def test_each_trial_gets_one_line_with_its_result(announce, lines):
    trials = []
    for ended in (
        trial(0, [0.6, 0.8, 0.7]),
        trial(1, [0.5], state="pruned"),
        trial(2, [0.7, 0.9]),
        trial(3, state="failed", reason="out of memory"),
        trial(2, [0.99], repeat=1),
    ):
        trials.append(ended)
        announce.changed(replace(ended, state="running", epochs=[]), ended, trials, tiny_sweep().models["jem"])
    assert lines == [
        "jem-000: epoch 1  val/auroc 0.600",
        "jem-000: finished after 3 epochs; best epoch 2  val/auroc 0.800  (the best jem so far)",
        "jem-001: pruned after 1 epoch; best epoch 1  val/auroc 0.500",
        "jem-002: finished after 2 epochs; best epoch 2  val/auroc 0.900  (the best jem so far)",
        "jem-003: failed: out of memory",
        "jem-002-r1: finished after 1 epoch; best epoch 1  val/auroc 0.990",
    ]


def test_a_long_trial_shows_signs_of_life_ever_more_rarely(announce, lines, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(announcer, "time", clock)
    running, now, minutes = trial(0, [0.6], state="running"), 0, []
    announce.started(running)
    for now in range(0, 100 * 60, 10):
        announce.still_training(replace(running, seconds=now), 40)
        if len(lines) > len(minutes):
            minutes.append(now / 60)
    assert minutes == [1, 2, 4, 8, 16, 32, 62, 92]
    assert lines[0] == "jem-000: training epoch 2 of 40; best epoch 1  val/auroc 0.600"


def test_the_log_keeps_every_epoch(finished, sweeps):
    finished(tiny_sweep(), sweeps)
    records = Records(sweeps, "tiny")
    told = [line.split()[1:4] for line in read_log(records, trial="cnn-001")]
    assert told == [["cnn-001:", "epoch", "1"], ["cnn-001:", "epoch", "2"], ["cnn-001:", "finished", "after"]]
    with pytest.raises(InputError, match="Did you mean"):
        read_log(records, trial="cnn-1")
