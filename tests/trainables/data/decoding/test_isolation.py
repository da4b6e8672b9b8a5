"""A decoder that crashes or hangs costs one file."""

import signal
import time

import pytest

from trainables.data.decoding import isolation
from trainables.data.decoding.isolation import isolated
from trainables.data.decoding.pixels import Unreadable


def test_a_crash_spoils_only_its_own_file():
    with pytest.raises(Unreadable, match="crashed"):
        isolated(signal.raise_signal, signal.SIGABRT)
    assert isolated(len, b"sound") == 5


def test_a_hang_is_ended(monkeypatch):
    monkeypatch.setattr(isolation, "MAX_SECONDS", 0.3)
    with pytest.raises(Unreadable, match="hung"):
        isolated(time.sleep, 30)


def test_a_child_that_died_while_idle_is_replaced():
    isolated(len, b"")
    for child in isolation._idle:
        child.process.kill()
        child.process.wait()
    assert isolated(len, b"sound") == 5


def test_a_child_that_cannot_start_blames_no_file(monkeypatch):
    isolation.stop_idle()
    monkeypatch.setattr(isolation.sys, "executable", "false")
    with pytest.raises(ChildProcessError, match="Cannot start"):
        isolated(len, b"")
