import os
import stat
import struct

import pytest

from trainables.private_files import make_private, move_privately, private_file, private_folder


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def default_acl(folder, group, colleague=None):
    """As `setfacl -d` would set it."""
    named = [(0x02, colleague, 1234)] if colleague else []
    mask = [(0x10, colleague, 0)] if colleague else []
    entries = [(0x01, 7, 0), *named, (0x04, group, 0), *mask, (0x20, 5, 0)]
    try:
        packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        os.setxattr(folder, "system.posix_acl_default", packed)
    except (OSError, AttributeError):
        pytest.skip("this disk has no ACLs")


FOLDERS = {
    "open": (lambda folder: folder.chmod(0o777), 0o700),
    "setgid alone": (lambda folder: folder.chmod(0o2755), 0o700),
    "setgid and writable": (lambda folder: folder.chmod(0o2775), 0o770),
    "an ACL for a colleague": (lambda folder: default_acl(folder, 0, colleague=7), 0o770),
    "an ACL for readers": (lambda folder: default_acl(folder, 5), 0o750),
    "an ACL against the group": (lambda folder: default_acl(folder, 0), 0o700),
}


@pytest.fixture(params=[0o000, 0o077])
def umask(request):
    before = os.umask(request.param)
    yield
    assert os.umask(before) == request.param


@pytest.mark.parametrize(("arrange", "expected"), FOLDERS.values(), ids=FOLDERS)
def test_the_folder_decides_who_may_read_and_keeps_its_own_mode(tmp_path, umask, arrange, expected):
    arrange(tmp_path)
    before = mode(tmp_path)
    private_file(private_folder(private_folder(tmp_path) / "a/b") / "new").write_text("x")
    for name in ("earlier", "staged"):
        (tmp_path / name).touch()
    private_file(tmp_path / "earlier")
    move_privately(tmp_path / "staged", tmp_path / "a/moved")
    (tmp_path / "library/inner").mkdir(parents=True)
    (tmp_path / "library/inner/file").touch()
    make_private(tmp_path / "library")
    for path in tmp_path.rglob("*"):
        assert mode(path) & 0o777 == (expected if path.is_dir() else expected & 0o666), path
    assert mode(tmp_path) == before


def test_pipes_and_what_links_point_at_are_left_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "pipe").chmod(0o644)
    (private_folder(tmp_path / "ours") / "link").symlink_to(private_file(tmp_path / "pipe"))
    make_private(tmp_path / "ours")
    assert mode(tmp_path / "pipe") == 0o644
