import socket
from pathlib import Path

import pytest

from orchestrator.tune import sockets
from trainables.errors import InputError


@pytest.fixture
def long_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path / ("scratch" * 8)))
    return tmp_path / ("scratch" * 8)


def test_a_socket_can_be_bound_in_a_long_temporary_folder(long_folder):
    with sockets.ray_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        Path(folder, sockets.LONGEST_SOCKET).parent.mkdir(parents=True)
        listener.bind(f"{folder}/{sockets.LONGEST_SOCKET}")
    assert (long_folder / "ray" / sockets.LONGEST_SOCKET).is_socket()
    assert not Path(folder).parent.exists()


def test_without_a_short_folder_the_remedy_is_named_and_works(long_folder, monkeypatch):
    monkeypatch.setattr(sockets, "SHORT_FOLDER", str(long_folder / "missing"))
    with pytest.raises(InputError, match="Set RAY_TMPDIR"), sockets.ray_folder():
        pass
    monkeypatch.setenv("RAY_TMPDIR", "/" + "a" * 34)
    with sockets.ray_folder() as folder:
        assert folder is None
