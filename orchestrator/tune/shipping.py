"""The folder of code that goes to a cluster: jemsweep's own, and the user's."""

import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

from orchestrator.tracking.notify import webhook
from trainables.errors import InputError
from trainables.settings.own_code import PACKAGES, Module

JOB_MARK = "JEMSWEEP_JOB"  # in the environment of a submitted job
MAX_CODE_BYTES = 50 * 2**20  # of the user's code. Ray takes 100 MiB in all


def copy_jemsweep(to: Path) -> None:
    """Copies the packages and their version, so that a cluster runs this jemsweep whether or not it has another."""
    for package in PACKAGES:
        shutil.copytree(Path(__file__).parents[2] / package, to / package, ignore=shutil.ignore_patterns("__pycache__"))
    installed = distribution("jemsweep")
    info = to / f"jemsweep-{installed.version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(installed.read_text("METADATA") or "", encoding="utf-8")


def copy_own_code(folder: Path, to: Path, notify: str | None = None) -> Path:
    """Copies the Python files of the modules and packages in a folder. Data beside them stays behind.

    The copy comes first on a worker's path, so whatever has the name of a package of jemsweep or Python is left out.
    So is the URL of `notify`, which the script that starts the sweep may hold.
    """
    taken = {*PACKAGES, *sys.stdlib_module_names}
    modules = [file for file in folder.glob("*.py") if file.stem not in taken]
    packages = [init.parent for init in folder.glob("*/__init__.py") if init.parent.name not in taken]
    files = [*modules, *(file for package in packages for file in package.rglob("*.py"))]
    if sum(file.stat().st_size for file in files) > MAX_CODE_BYTES:
        raise InputError(f"{folder} holds over {MAX_CODE_BYTES >> 20} MiB of Python. Set `code` to a smaller folder.")
    to.mkdir(exist_ok=True)
    for file in files:
        copy = to / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(Module(str(file), file.read_bytes()).without(webhook(notify)).source)
    return to
