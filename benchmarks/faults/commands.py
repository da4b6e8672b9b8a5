"""The `jemsweep` command in a process of its own. It is forked, so it starts at once and a race can be close."""

import json
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from benchmarks.faults.bugs import plant
from orchestrator import cli

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["benchmarks.faults.preloaded"])
ONE_AT_A_TIME = threading.Lock()  # of two threads that ask for a process's exit status, one would get a wrong one


class Command:
    """Starts at once, in the folder of its log. Its `status` is None while it runs."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str], log: Path, bugs: Sequence[str]) -> None:
        self.words, self.verb, self.log = words, words[0], log
        self.status: int | None = None
        self.began = self.ended = time.time()
        log.write_text(f"{time.strftime('%H:%M:%S')} jemsweep {' '.join(words)}\n")
        process = FORKS.Process(target=_main, args=[words, dict(environment), log, bugs])
        with ONE_AT_A_TIME:
            process.start()
        self.pid = process.pid
        threading.Thread(target=self._wait_for, args=[process], daemon=True).start()

    def __str__(self) -> str:
        return f"{self.verb} ({self.log.name})"

    @property
    def said(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def answer(self) -> dict[str, Any]:
        """What it printed for `--json`."""
        return json.loads(self.log.with_suffix(".out").read_text() or "{}") if "--json" in self.words else {}

    def _wait_for(self, process: Any) -> None:
        wait([process.sentinel])
        with ONE_AT_A_TIME:
            self.ended, self.status = time.time(), process.exitcode


def _main(words: Sequence[str], environment: dict[str, str], log: Path, bugs: Sequence[str]) -> None:
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, log.with_suffix(".out")), (sys.stderr, log)):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["jemsweep", *words]
    plant(bugs)
    cli.main()
