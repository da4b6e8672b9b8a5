"""A place for a private Ray's files whose path is short enough for the Unix sockets among them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from trainables.errors import InputError

SHORT_FOLDER = "/tmp"
MAX_SOCKET_BYTES = 103  # of a socket's path on macOS. Linux allows 107
LONGEST_SOCKET = "session_2000-01-01_00-00-00_000000_4194304/sockets/plasma_store"  # within Ray's folder


@contextmanager
def ray_folder() -> Iterator[str | None]:
    """None if the folder that Ray would choose will do, and otherwise a short link to that folder.

    Through a link, Ray's logs and spilled objects still go to the disk that the user set aside for them.
    """
    folder = Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or SHORT_FOLDER, "ray").absolute()
    if len(os.fsencode(folder / LONGEST_SOCKET)) <= MAX_SOCKET_BYTES:
        yield None
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        short = TemporaryDirectory(prefix="jemsweep-", dir=SHORT_FOLDER)
    except OSError as error:
        raise InputError(
            f"The path {folder} is too long for Ray's sockets, and no shorter link to it can be made: {error}. "
            "Set RAY_TMPDIR to a folder whose path has at most 35 characters."
        ) from None
    with short:
        link = Path(short.name, "ray")
        link.symlink_to(folder)
        yield str(link)
