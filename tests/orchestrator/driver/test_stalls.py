"""Which stalls are said and posted, and when. The clock is the test's."""

from types import SimpleNamespace

import pytest

from orchestrator.driver import stalls as module
from orchestrator.driver.stalls import Stalls
from orchestrator.tracking import notify


class Sweep:
    """Keeps the second of each line and of each post."""

    def __init__(self):
        self.now, self.said, self.posted = 0, [], []
        log = SimpleNamespace(say=lambda line: self.said.append(self.now))
        self.stalls = Stalls(log, notify.Notifier("unused", "tiny", pytest.fail))

    def passes(self, seconds, store_is_down=False, waiting=False):
        for _ in range(seconds):
            self.stalls.store(store_is_down, None)
            self.stalls.waiting(lambda: "Waiting for a node.") if waiting else self.stalls.running()
            self.now += 1


@pytest.fixture
def sweep(monkeypatch):
    made = Sweep()
    poster = SimpleNamespace(start=lambda: made.posted.append(made.now))
    monkeypatch.setattr(notify, "threading", SimpleNamespace(Thread=lambda **_: poster))
    for timed in (module, notify):
        monkeypatch.setattr(timed, "time", SimpleNamespace(monotonic=lambda: made.now))
    return made


def test_a_slow_start_is_only_logged_and_a_long_wait_is_posted(sweep):
    sweep.passes(200, waiting=True)
    sweep.passes(100)
    sweep.passes(50, waiting=True)
    sweep.passes(50)
    assert (sweep.said, sweep.posted) == ([15, 315], [])
    sweep.passes(5000, waiting=True)
    assert sweep.posted == [460]


def test_no_cause_mutes_another_and_workers_that_hang_together_are_one_post(sweep):
    sweep.passes(301, waiting=True)
    for trial in range(5):
        sweep.stalls.hung(f"{trial} is silent")
    sweep.passes(1)
    sweep.passes(1, store_is_down=True)
    assert (len(sweep.said), sweep.posted) == (7, [300, 301, 302])


def test_a_store_that_comes_and_goes_floods_no_one_and_its_long_outage_is_posted(sweep):
    for _ in range(30):
        sweep.passes(10, store_is_down=True)
        sweep.passes(10)
    assert sweep.posted == [0, 20, 80, 380]
    sweep.passes(3000, store_is_down=True)
    assert len(sweep.posted) == 5
