"""Files and folders that their owner alone can read, or also the group where the folder is shared by design.

A folder is shared by design if it has a default ACL, or if it is setgid and its group may write in it. The umask has no
say, and is never changed: it belongs to the whole process.
"""

import os
import stat
import struct
from contextlib import suppress
from pathlib import Path

SHARED = stat.S_ISGID | stat.S_IWGRP
ACL_GROUP, ACL_MASK = 0x04, 0x10  # the tags of two of an ACL's entries


def private_file(path: Path) -> Path:
    """Makes a file private before anything is written to it, as in `private_file(out).write_bytes(content)`."""
    if not path.exists():
        path.touch(0o600)
    if path.is_file():  # and not a pipe or a terminal
        _set_mode(path, path.resolve().parent)
    return path


def private_folder(path: Path, parents: bool = True) -> Path:
    """Makes a folder, and those above it that are missing. One that is there already keeps its mode."""
    if parents and not path.parent.exists():
        private_folder(path.parent)
    try:
        path.mkdir(0o700)
    except FileExistsError:
        if not path.is_dir():
            raise
    else:
        _set_mode(path, path.parent)
    return path


def move_privately(file: Path, to: Path) -> None:
    """Moves a finished file out of a temporary folder on the same disk."""
    _set_mode(file, to.parent)
    file.replace(to)


def make_private(path: Path) -> None:
    """For what a library has written: a file, or a folder with all that it holds. Links are not followed."""
    for one in (path, *path.rglob("*")):  # each folder comes before what it holds
        if not one.is_symlink():
            _set_mode(one, one.parent)


def _set_mode(path: Path, folder: Path) -> None:
    with suppress(OSError):  # it is a colleague's, or its disk has no modes
        mode, now = stat.S_IRWXU | _group_rights(folder) << 3, path.stat().st_mode
        mode = mode | now & stat.S_ISGID if stat.S_ISDIR(now) else mode & 0o666
        if mode != stat.S_IMODE(now):
            path.chmod(mode)


def _group_rights(folder: Path) -> int:
    """One octal digit: what colleagues may do with what is made in this folder."""
    with suppress(OSError, AttributeError):  # it has no default ACL, or this is not Linux
        entries = os.getxattr(folder, "system.posix_acl_default")[4:]
        rights = {tag: allowed for tag, allowed, _ in struct.iter_unpack("<HHI", entries)}
        return int(rights.get(ACL_MASK, rights[ACL_GROUP]))
    return 0o7 if folder.stat().st_mode & SHARED == SHARED else 0
