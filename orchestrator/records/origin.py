"""Who started a sweep, and with which code of their own."""

import getpass
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Origin:
    """The user who started a driver, and the git commit of their code."""

    user: str | None = None
    commit: str | None = None  # ends in -dirty if tracked files had changed

    @classmethod
    def here(cls, code: str | None) -> Self:
        """The commit is that of the sweep's `code` folder, or else of the current one."""
        commit = None
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.SubprocessError):  # there is no git, or no repository
            described = subprocess.run(describe, cwd=code, capture_output=True, text=True, timeout=10, check=True)
            commit = described.stdout.strip()
        return cls(user_name(), commit)


def user_name() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None
