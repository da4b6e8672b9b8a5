"""Whether the user's own code is still what a sweep began with."""

import sys
from dataclasses import replace
from importlib import invalidate_caches
from pathlib import Path

from orchestrator.inputs.loading import find_code
from orchestrator.records.sweep import SweepRecord
from search_spaces.changes import CODE, Differences
from search_spaces.schema import SweepConfig
from trainables.errors import InputError
from trainables.settings.own_code import Module, OwnCode

# Of the sweeps that this process has started, as a notebook starts several:
_modules: dict[str, Module] = {}
_folders: list[str] = []


def code_of(sweep: SweepConfig, started: SweepRecord | None) -> OwnCode:
    """As it is now, with what the trials from before a change of course still use."""
    earlier = [started.sweep_at(revision) for revision in range(started.revision + 1)] if started else []
    references = {reference for one in (sweep, *earlier) for reference in one.references}
    if references:
        find_code(sweep.file.code)
        invalidate_caches()  # or a file that is only moments old may be overlooked
    return OwnCode.of(references)


def checked_code(sweep: SweepConfig, started: SweepRecord | None, accept: bool) -> OwnCode:
    """The code to run with, before any of it is imported. This process forgets other modules of the same names."""
    _put_before_earlier_folders(sweep.file.code)
    code = code_of(sweep, started)
    refuse_changed_code(started, code, accept)
    if any(_modules.get(name, module) != module for name, module in code.modules.items()):
        for name in code.modules:
            sys.modules.pop(name, None)
    _modules.update(code.modules)
    return code


def refuse_changed_code(started: SweepRecord | None, code: OwnCode, accept: bool) -> None:
    """Unless the user has said to `accept` it."""
    if started and not accept and (changed := code.changed_since(started.code)):
        name = started.sweep.name
        raise InputError(
            f"Your code has changed since the sweep {name!r} last ran: {code.listed(changed)}. "
            "Trials of the old code and of the new would compete as one.\n"
            f"Start a new sweep by `jemsweep run {name} name=ANOTHER`. Or go on with --accept-code "
            "(in Python, accept_code=True), which is recorded as a change of course."
        )


def code_differences(started: SweepRecord, code: OwnCode) -> Differences:
    """Empty unless a module has changed. Then the modules that are new are among them."""
    if not code.changed_since(started.code):
        return {}
    pairs = {CODE + name: (started.code.get(name), now) for name, now in code.hashes.items()}
    return {key: (before, now) for key, (before, now) in pairs.items() if before != now}


def with_moved_code(sweep: SweepConfig, started: SweepRecord | None) -> SweepConfig:
    """With the current folder for a `code` that is gone, if the modules are here. Their hashes are checked next."""
    is_gone = sweep.file.code and not Path(sweep.file.code).is_dir()
    if started and is_gone and any(Path(name).is_dir() or Path(f"{name}.py").is_file() for name in started.code):
        return replace(sweep, file=replace(sweep.file, code=str(Path.cwd())))
    return sweep


def _put_before_earlier_folders(folder: str | None) -> None:
    """Two sweeps may each have a `mine.py` of their own."""
    if folder and folder not in sys.path:
        _folders.append(folder)
    find_code(folder)
    sys.path.sort(key=lambda other: other in _folders and other != folder)
