"""A pulled model's folder, which is put together out of sight and moved into place once it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import SoftFileLock

from orchestrator.export.model_card import MODEL_CARD, model_card
from trainables.errors import InputError
from trainables.inference.manifest import FITTED, MODEL_MANIFEST, TABLE, WEIGHTS, ModelManifest, read_manifest
from trainables.private_files import move_privately, private_folder
from trainables.settings.network import BACKBONE_FILE
from trainables.settings.parsing import to_json


@contextmanager
def staging_for(folder: Path) -> Iterator[Path]:
    """An empty folder on the same disk, so that moving in is a rename."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.is_dir())
    with TemporaryDirectory(prefix=".jemsweep-", dir=nearest) as staging:
        yield Path(staging)


def one_at_a_time(folder: Path) -> SoftFileLock:
    """Held while files are moved in, so that two models cannot mix. It leaves no file behind."""
    return SoftFileLock(private_folder(folder) / ".lock", timeout=60)


def replaced_by(manifest: ModelManifest, folder: Path, calibrated: bool = False) -> ModelManifest | None:
    """What the folder holds now. Only an earlier pull, or an earlier calibration, of the same model may be replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --to names a folder.")
    earlier = read_manifest(folder) if (folder / MODEL_MANIFEST).exists() else None
    if not earlier and not (folder / WEIGHTS).exists():
        return None
    if not earlier or (earlier.sweep_id, earlier.model) != (manifest.sweep_id, manifest.model):
        raise InputError(f"{folder} already holds another model. Remove it, or name another folder.")
    site = earlier.fitted.site if earlier.fitted else None
    if bool(site) != calibrated:
        held = f"this model as calibrated on {site}" if site else "this model as it was pulled"
        raise InputError(f"{folder} already holds {held}. Remove it, or name another folder.")
    return earlier


def files_of(manifest: ModelManifest) -> set[str]:
    """The files that a model's folder may hold, beside its manifest and its card."""
    return {WEIGHTS, FITTED, BACKBONE_FILE, TABLE, *(member.file for member in manifest.members)}


def move_in(staged: Path, folder: Path, manifest: ModelManifest, earlier: ModelManifest | None) -> None:
    private_folder(folder)
    (staged / MODEL_CARD).write_text(model_card(manifest), encoding="utf-8")
    (staged / MODEL_MANIFEST).write_bytes(to_json(manifest))
    new = sorted(file.name for file in staged.iterdir())
    for name in new:
        move_privately(staged / name, folder / name)
    for name in files_of(earlier).difference(new) if earlier else ():
        (folder / name).unlink(missing_ok=True)
