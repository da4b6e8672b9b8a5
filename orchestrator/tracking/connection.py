"""Opens MLflow's client. A store's own `mlflow.db` is kept usable after MLflow is upgraded or the folder is moved."""

import logging
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.store.db_migrations
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import URL, NullPool, create_engine

from orchestrator.tracking.location import Location
from trainables.errors import JemsweepError
from trainables.private_files import private_file, private_folder

log = logging.getLogger(__name__)

# The tables and columns in which MLflow keeps the absolute addresses of artifacts. It has no call that changes them.
ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def connect(location: Location) -> MlflowClient:
    database = location.database
    if not (location.is_private and database.is_absolute()):
        return MlflowClient(location.uri)
    if location.is_ours or not database.exists():  # one that the user has made keeps its mode
        private_folder(database.parent)
        private_file(database)  # whose mode SQLite gives to its journals
    if _revision(database) != _known_revisions()[0]:
        with FileLock(private_file(database.with_name(f".{database.name}.lock"))):  # another may be making it
            if location.is_ours:
                _upgrade(database)
            MlflowClient(location.uri)  # which makes the tables of a new one
    if location.is_ours:
        _follow_move(location)
    return MlflowClient(location.uri)


@cache
def _known_revisions() -> list[str]:
    """Of MLflow's schema, the newest first."""
    return [script.revision for script in ScriptDirectory(mlflow.store.db_migrations.__path__[0]).walk_revisions()]


def _revision(database: Path) -> str | None:
    """Names the version of its schema."""
    with create_engine(URL.create("sqlite", database=str(database)), poolclass=NullPool).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


def _upgrade(database: Path) -> None:
    """MLflow's migrations can stop halfway, so they are run on a copy."""
    known, revision = _known_revisions(), _revision(database)
    if revision in (None, known[0]):
        return
    if revision not in known:
        raise JemsweepError(
            f"{database} was written by a later MLflow than this one, {mlflow.__version__}. "
            "Upgrade it with `pip install -U mlflow`."
        )
    backup = database.with_name(f"mlflow.db.before-{mlflow.__version__}")
    with TemporaryDirectory(prefix=".mlflow-", dir=database.parent) as folder:
        _copy(database, private_file(backup))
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
