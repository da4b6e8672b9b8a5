"""Keeps a store's own `mlflow.db` usable after MLflow is upgraded, and after the store's folder is moved."""

import logging
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.store.db_migrations
from alembic.script import ScriptDirectory
from filelock import FileLock

from orchestrator.tracking.location import Location
from trainables.errors import JemsweepError

log = logging.getLogger(__name__)

# The tables and columns in which MLflow keeps the absolute addresses of artifacts.
ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def make_usable(location: Location) -> None:
    """Call it before MLflow opens the database."""
    revision = _revision(location.database)
    if not revision:  # it is not there, or is only being made
        return
    known = [script.revision for script in ScriptDirectory(mlflow.store.db_migrations.__path__[0]).walk_revisions()]
    if revision not in known:
        raise JemsweepError(
            f"{location.database} was written by a later MLflow than this one, {mlflow.__version__}. "
            "Upgrade it with `pip install -U mlflow`."
        )
    if revision != known[0]:
        with FileLock(location.database.with_name(".mlflow.db.lock")):
            if _revision(location.database) == revision:  # another process may have been quicker
                _migrate(
                    location.database, backup=location.database.with_name(f"mlflow.db.before-{mlflow.__version__}")
                )
    _follow_move(location)


def _revision(database: Path) -> str | None:
    """Names the version of its schema."""
    if not database.exists():
        return None
    with closing(sqlite3.connect(database)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
            return None
        return next((revision for (revision,) in connection.execute("SELECT version_num FROM alembic_version")), None)


def _migrate(database: Path, backup: Path) -> None:
    """MLflow's migrations can stop halfway, so they are run on a copy."""
    _copy(database, backup)
    with TemporaryDirectory(prefix=".mlflow-", dir=database.parent) as folder:
        _copy(database, Path(folder, "copy.db"))
        command = [sys.executable, "-m", "mlflow", "db", "upgrade", "sqlite:///copy.db"]
        upgrade = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if upgrade.returncode:
            raise RuntimeError(f"it could not be migrated: {upgrade.stderr.strip().splitlines()[-1:]}")
        _copy(Path(folder, "copy.db"), database)
    log.warning("Migrated %s to MLflow %s. The earlier file is kept as %s.", database, mlflow.__version__, backup.name)


def _copy(source: Path, target: Path) -> None:
    """In one transaction, so that whoever has the target open sees all of it or nothing."""
    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        reading.backup(writing)


def _follow_move(location: Location) -> None:
    """Otherwise a copied store would put its reports, with patients' images in them, into the folder that it left."""
    here = location.artifact_folder.as_uri()
    with closing(sqlite3.connect(location.database)) as connection, connection:
        addresses = {address for (address,) in connection.execute("SELECT artifact_location FROM experiments")}
        for there in addresses - {here, None}:
            if there.endswith(f"/{location.artifact_folder.name}"):
                for table, column in ADDRESSES:
                    connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (there, here))
