"""A folder on a network file system, or on a disk that goes away."""

import errno
import os
import pickle
import shutil
from pathlib import Path

import pytest

from orchestrator.store import open_store
from orchestrator.store.base import Forbidden, Outage, StoreError

USES = {
    "read": (Path, "read_bytes", lambda store, _: store.read("a/b/x")),
    "write": (Path, "replace", lambda store, _: store.write("a/b/y", b"")),
    "write_if": (Path, "replace", lambda store, _: store.write_if("a/c/y", b"", lambda: True)),
    "create": (Path, "hardlink_to", lambda store, _: store.create("a/b/y", b"")),
    "upload": (Path, "replace", lambda store, _: store.upload("a/b/y", Path(__file__))),
    "download": (shutil, "copyfile", lambda store, folder: store.download("a/b/x", folder / "copy")),
    "keys": (os, "scandir", lambda store, _: store.keys("a")),
    "folders": (os, "scandir", lambda store, _: store.folders("a")),
    "delete": (Path, "unlink", lambda store, _: store.delete("a/b/x")),
}


def filled(folder):
    store = open_store(str(folder))
    store.write("a/b/x", b"x")
    return store


def contents(store):
    return {path.relative_to(store.root): path.read_bytes() for path in store.root.rglob("*") if path.is_file()}


def fail(patch, owner, name, number, times):
    real, left = getattr(owner, name), [number] * times

    def failing(*arguments, **options):
        if left:
            raise OSError(left.pop(), os.strerror(number))
        return real(*arguments, **options)

    patch.setattr(owner, name, failing)


@pytest.mark.parametrize(("owner", "name", "use"), USES.values(), ids=USES)
def test_a_stale_handle_is_tried_again_and_then_an_outage_but_a_refusal_is_final(tmp_path, owner, name, use):
    sound, stale = filled(tmp_path / "sound"), filled(tmp_path / "stale")
    expected = use(sound, tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        fail(patch, owner, name, errno.ESTALE, 1)
        assert use(stale, tmp_path) == expected
    assert contents(stale) == contents(sound)
    for number, kind in ((errno.ESTALE, Outage), (errno.EACCES, Forbidden), (errno.EROFS, StoreError)):
        with pytest.MonkeyPatch.context() as patch:
            fail(patch, owner, name, number, 100)
            with pytest.raises(StoreError, match=f"stale/a.*: {os.strerror(number)}") as raised:
                use(stale, tmp_path)
        assert raised.type is kind


def test_a_download_into_a_missing_folder_does_not_pass_for_a_missing_object(tmp_path):
    with pytest.raises(StoreError, match="Cannot fill"):
        filled(tmp_path / "store").download("a/b/x", tmp_path / "missing/copy")


def test_a_link_that_nfs_sends_twice_still_claims_the_key(tmp_path, monkeypatch):
    store, link = filled(tmp_path), Path.hardlink_to
    monkeypatch.setattr(Path, "hardlink_to", lambda *paths: (link(*paths), link(*paths)))
    assert (store.create("a/key", b"mine"), store.create("a/key", b"theirs")) == (True, False)


@pytest.mark.parametrize("unmounted", [False, True])
@pytest.mark.parametrize("use", [use for *_, use in USES.values()], ids=USES)
def test_a_store_that_has_vanished_is_neither_empty_nor_begun_anew(tmp_path, use, unmounted):
    store = filled(tmp_path / "store")
    with store.anchored("a/b"):
        workers = pickle.loads(pickle.dumps(store))
    store.root.rename(tmp_path / "away")
    if unmounted:
        store.root.mkdir()
    with pytest.raises(Outage, match="store/a/b is gone"):
        use(workers, tmp_path)
    assert (store.root.exists(), list(store.root.glob("*"))) == (unmounted, [])


def test_what_a_killed_writer_left_is_dropped_and_the_users_hidden_file_is_not(tmp_path):
    store = filled(tmp_path)
    for name in (f".x.{'0' * 32}", ".x.swp"):
        (tmp_path / "a/b" / name).touch()
    store.write_if("a/b/y", b"", lambda: True)
    store.drop_unfinished("a")
    assert sorted(path.name for path in contents(store)) == [".x.swp", "x", "y"]
