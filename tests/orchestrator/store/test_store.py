"""One suite over the folder and S3."""

import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.records import lease
from orchestrator.records.checkpoints import TRAINING, Checkpoints
from orchestrator.records.lease import Holder, Lease
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.waiting import free_port, wait_for
from trainables.errors import InputError, JemsweepError
from trainables.inference.manifest import WEIGHTS
from trainables.settings.parsing import to_json
from trainables.training.progress import Progress


def test_objects_are_written_replaced_and_deleted(store):
    assert store.read("a/b") is None
    store.write("a/b", b"one")
    store.write("a/b", b"two")
    assert pickle.loads(pickle.dumps(store)).read("a/b") == b"two"
    store.delete("a/b")
    store.delete("a/b")
    assert (store.read("a/b"), store.keys("a")) == (None, [])


def test_a_listing_does_not_take_a_longer_name_for_the_folder(store):
    for key in ("a/x/1", "a/y/2", "a/3", "ab/4"):
        store.write(key, b"x")
    assert store.keys("a") == ["a/3", "a/x/1", "a/y/2"]
    assert (store.folders(), store.folders("a"), store.folders("none")) == (["a", "ab"], ["x", "y"], [])


@pytest.mark.slow
def test_a_listing_goes_past_one_page(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: store.write(f"a/{number}/x", b"x"), range(1010)))
    assert len(store.keys("a")) == len(store.folders("a")) == 1010


def test_of_several_that_create_one_key_exactly_one_wins(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: store.create("a/key", b"%d" % number), range(8)))
    assert won.count(True) == 1
    assert store.read("a/key") == b"%d" % won.index(True)


def test_files_go_up_and_down_in_several_parts(store, tmp_path):
    (tmp_path / "up").write_bytes(content := os.urandom(20 * 2**20))
    store.upload("a/big", tmp_path / "up")
    assert store.download("a/big", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == content
    assert not store.download("a/none", tmp_path / "none")


def test_a_wrong_bucket_key_or_endpoint_is_named(s3_uri, monkeypatch):
    with pytest.raises(InputError, match="no bucket 'other'"):
        open_store("s3://other/prefix")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="Check the AWS credentials"):
        open_store(s3_uri)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="Check AWS_ENDPOINT_URL"):
        open_store(s3_uri)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="No credentials"):
        open_store(s3_uri)


@pytest.mark.parametrize("uri", ["s3://key:secret@bucket/x", "gs://key:secret@bucket", f"{__file__}/below"])
def test_what_is_no_store_is_refused_without_quoting_a_secret(uri):
    with pytest.raises(InputError) as refusal:
        open_store(uri)
    assert "secret" not in str(refusal.value)


def test_a_second_driver_is_told_who_holds_the_sweep(store):
    records = Records(store, "a")
    with Lease(records) as first:
        with pytest.raises(JemsweepError, match=f"process {os.getpid()} on"), Lease(records):
            pass
        first.order(lease.STOP)
        assert wait_for(lambda: lease.orders(records, 1)) == {lease.STOP}
    with Lease(records) as second:
        assert (second.number, lease.orders(records, 2)) == (2, set())


def test_a_holder_is_dead_once_its_process_is_or_elsewhere_once_its_heartbeat_is_old(store):
    records = Records(store, "a")
    with Lease(records):
        here = lease.holder(records)
    assert not Holder(1, here.host, here.pid, born=0, heartbeat=time.time()).alive
    assert Holder(1, "elsewhere", 1, 0, heartbeat=time.time()).alive
    assert not Holder(1, "elsewhere", 1, 0, heartbeat=time.time() - Holder.expiry - 1).alive


def test_a_driver_notices_that_it_was_replaced(store, monkeypatch):
    monkeypatch.setattr(lease, "POLL", 0.05)
    with Lease(Records(store, "a")) as mine:
        store.write("a/leases/000002.json", to_json(Holder(2, "elsewhere", 1, 0, time.time())))
        assert wait_for(lambda: mine.replaced and mine.stopping)


def test_a_driver_elsewhere_is_waited_for_until_it_beats_or_its_lease_runs_out(store, monkeypatch):
    monkeypatch.setattr(lease, "POLL", 0.05)

    def beat(expiry):
        store.write("a/leases/000001.json", to_json(Holder(1, "elsewhere", 1, 0, time.time(), expiry=expiry)))

    beat(60)
    with pytest.raises(JemsweepError, match="process 1 on elsewhere"):
        lease.refuse_if_held(Records(store, "a"), say=lambda line: beat(60))
    beat(1)
    assert lease.refuse_if_held(Records(store, "a"), say=print).number == 1


@pytest.mark.slow
def test_a_checkpoint_of_several_hundred_megabytes(store, tmp_path):
    (tmp_path / "back").mkdir()
    for file, megabytes in ((WEIGHTS, 300), (TRAINING, 1)):
        (tmp_path / file).write_bytes(os.urandom(megabytes * 2**20))
    checkpoints = Checkpoints(Records(store, "big"), "jem-000")
    hashes = checkpoints.write("1-1-0", tmp_path, Progress(), {}).hashes
    assert checkpoints.fetch("1-1-0", WEIGHTS, hashes[WEIGHTS], tmp_path / "back").stat().st_size == 300 * 2**20


def test_a_folder_that_a_node_does_not_share_is_refused(tmp_path):
    here, there = (open_store(str(tmp_path / name)) for name in ("laptop", "node"))
    with here.probe() as key:
        here.check_seen(key)
        with pytest.raises(InputError, match="cannot be seen from here"):
            there.check_seen(key)
    assert here.read(key) is None


@pytest.mark.parametrize("exists", [False, True])
def test_a_writer_that_froze_once_allowed_does_not_undo_its_successor(store, exists):
    if exists:
        store.write_if("a/record.json", b"first", lambda: True)

    def allowed_and_then_replaced():
        if allowed := store.read("a/record.json") != b"the successor's":
            store.write_if("a/record.json", b"the successor's", lambda: True)
        return allowed

    store.write_if("a/record.json", b"stale", allowed_and_then_replaced)
    assert store.read("a/record.json") == b"the successor's"
    store.write_if("a/record.json", b"refused", lambda: False)
    assert store.read("a/record.json") == b"the successor's"
    store.write_if("a/record.json", b"next", lambda: True)
    assert (store.keys("a"), store.read("a/record.json")) == (["a/record.json"], b"next")
