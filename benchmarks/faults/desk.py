"""Where people type their commands. It needs no cluster."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.faults.commands import Command
from benchmarks.faults.webhook import Webhook
from orchestrator.records.storage import Records
from orchestrator.tracking.notify import VARIABLE

REPLACED = re.compile(r"taken (the sweep \S+ )?over")


class Desk:
    """Starts commands with one environment and one webhook, and keeps them all."""

    def __init__(self, folder: Path, environment: Mapping[str, str], held: ExitStack, bugs: Sequence[str] = ()) -> None:
        self.folder, self.environment, self.bugs = folder, os.environ | environment, bugs
        self.commands: list[Command] = []
        self.webhook = held.enter_context(Webhook())
        self._numbering = threading.Lock()
        held.callback(self._kill_all)

    def start(self, records: Records, *words: str) -> Command:
        environment = self.environment | {VARIABLE: self.webhook.url_for(records)}
        with self._numbering:
            log = self.folder / f"{len(self.commands):03}-{records.name}-{words[0]}.log"
            self.commands.append(Command([*words, "--store", records.store.address()], environment, log, self.bugs))
            return self.commands[-1]

    def violations(self) -> Iterator[str]:
        """Whatever happens, a command that fails says why in plain words, and a healthy sweep raises no alarm."""
        yield from self.webhook.violations
        for command in self.commands:
            said = command.said
            if "Traceback" in said:
                yield f"traceback: {command} has one, and ends with {said.splitlines()[-1][:200]!r}"
            elif command.status not in (None, 0, 130, -9) and "Error: " not in said:
                yield f"no message: {command} exits with {command.status}"
            if command.pid in self.webhook.failed and REPLACED.search(said):
                yield f'false alarm: {command} was replaced by another driver, but posted "has failed"'

    def _kill_all(self) -> None:
        for command in self.commands:
            with suppress(psutil.Error):
                if command.status is None:
                    psutil.Process(command.pid).kill()
