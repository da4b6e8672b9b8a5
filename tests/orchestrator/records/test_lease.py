"""Leases that are damaged or missing, and files that do not belong among leases or checkpoints."""

from dataclasses import replace

import pytest

from orchestrator.records import lease
from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.records.trial import WeightsFile
from orchestrator.store.base import Outage
from orchestrator.store.folder import FolderStore
from tests.waiting import wait_for
from trainables.errors import JemsweepError
from trainables.settings.parsing import to_json

STRAYS = (".DS_Store", "notes", "000009.txt", "000001 (copy).json", "old/000009.json", "1-1-9 copy/checkpoint.json")


def scatter(store, folder):
    markers = () if isinstance(store, FolderStore) else ("", "empty/")  # as consoles and s3fs make
    for name in (*markers, *STRAYS):
        store.write(f"{folder}/{name}", b"" if name in markers else b"\xff")


def test_stray_files_do_not_stop_the_heartbeat(store):
    records = Records(store, "a")
    scatter(store, "a/leases")
    with Lease(records, expiry=0.5) as held:
        wait_for(lambda: lease.seconds_run(records) > 0, 20)
        assert (held.number, held.still_held(), held.orders) == (1, True, set())


def test_stray_files_are_no_checkpoints_and_are_left_alone(store):
    checkpoints = Checkpoints(Records(store, "a"), "cnn-000")
    scatter(store, checkpoints.key())
    strays = store.keys("a")
    for name in ("1-1-5", "1-1-10"):
        store.write(checkpoints.key(name, "checkpoint.json"), b"{}")
    assert checkpoints.names() == ["1-1-10", "1-1-5"]
    checkpoints.tidy("1-1-10", [WeightsFile("1-1-10", "")])
    assert checkpoints.names() == ["1-1-10"]
    checkpoints.shrink(None)
    assert store.keys("a") == strays
    assert store.erase("a") is None
    assert not (store.folders() if isinstance(store, FolderStore) else store.versions("a"))


@pytest.mark.parametrize("content", [b"", b'{"number": 3, "ho', b"\0" * 64, b"[]"])
def test_a_damaged_lease_blocks_no_one(store, content):
    records = Records(store, "a")
    store.write("a/leases/000003.json", content)
    assert (lease.live_holder(records), lease.seconds_run(records)) == (None, 0)
    with Lease(records) as held:
        assert held.number == 4


def test_a_missing_lease_is_not_held_until_it_is_back(store):
    with Lease(Records(store, "a")) as held:
        store.write("a/leases/notes", b"")
        stored = store.read("a/leases/000001.json")
        store.delete("a/leases/000001.json")
        with pytest.raises(Outage, match=r"000001\.json is gone"):
            store.write_if("a/sweep.json", b"{}", held.still_held)
        assert store.read("a/sweep.json") is None
        store.write("a/leases/000001.json", stored)
        assert held.still_held()


def test_a_sweep_that_was_copied_without_its_leases_goes_on_above_its_checkpoints(store):
    store.write("a/trials/cnn-000/checkpoints/12-1-5/checkpoint.json", b"{}")
    with Lease(Records(store, "a")) as held:
        assert held.number == 13


def test_the_probe_of_a_killed_process_goes_with_the_next_driver(store):
    with store.probe("a") as key:
        with Lease(Records(store, "a")):
            assert store.read(key)
        assert store.read(key) is None


def test_a_number_that_has_become_free_below_a_holder_is_not_taken(store, monkeypatch):
    records = Records(store, "a")
    with Lease(records, task=lease.SUBMIT) as submit:
        job = Lease(records, submitted=submit.holder).__enter__()
    views, holder = [None], lease.holder  # its first look was before either of them
    monkeypatch.setattr(lease, "holder", lambda records: views.pop() if views else holder(records))
    with pytest.raises(JemsweepError, match="is being run by"), Lease(records):
        pass
    assert (job.still_held(), store.keys("a")) == (True, ["a/leases/000002.json"])
    job.release()


def test_a_driver_that_wakes_in_a_new_sweep_of_its_name_does_not_hold_it(store):
    with Lease(Records(store, "a")) as frozen:
        store.write("a/leases/000001.json", to_json(replace(frozen.holder, ticket="another")))
        with pytest.raises(JemsweepError, match="taken over"):
            frozen.write("a/sweep.json", b"{}")
    assert (store.read("a/sweep.json"), lease.holder(frozen.records).released) == (None, False)
