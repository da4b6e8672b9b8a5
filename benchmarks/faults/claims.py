"""Whether the exit statuses of a race are true. Each check yields a sentence for each violation."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.faults import checks
from benchmarks.faults.commands import Command
from benchmarks.faults.races import BRINGING, DRIVING, OWNER, Person, Race, document
from orchestrator.export.model_card import MODEL_CARD, model_card
from orchestrator.inputs.loading import load_inputs
from orchestrator.inputs.tables import table_hash
from orchestrator.records import lease
from orchestrator.records.storage import TOMBSTONE
from search_spaces.schema import SweepConfig
from trainables.data.prepared import Prepared
from trainables.errors import JemsweepError
from trainables.inference.manifest import FITTED, TABLE, read_manifest, verified, verified_weights


class Outcome:
    """What a race has left, once its commands and its jobs have ended."""

    def __init__(self, race: Race, mlflow: str) -> None:
        self.race, self.records, self.mlflow = race, race.records, mlflow
        is_tombstone = race.records.store.read(race.records.key("sweep.json")) == TOMBSTONE
        self.record, self.holders = None if is_tombstone else race.records.find_sweep(), lease.holders(race.records)
        self.drivers = [command for command in race.commands if command.verb in DRIVING]
        self.is_deleted = bool(self._succeeded("delete"))
        is_gone = is_tombstone or bool(race.before and race.before.id != (self.record and self.record.id))
        self.is_half_deleted = is_gone and "delete" in race.pair and not self.is_deleted  # a fault may break it off

    def violations(self) -> Iterator[str]:
        claims = [*self._deleted(), *self._pulled()]
        if not self.is_deleted and not self.is_half_deleted:  # or else the evidence has gone with the sweep
            claims += [*self._someone_won(), *self._submitted(), *self._stopped(), *self._synced()]
            claims += [claim for command in self.drivers for claim in self._driven(command)]
        yield from (f"untrue status: {self.race}: {claim}" for claim in claims)
        yield from whole_model(self.race.pulled)
        if self.race.state != "long" and not self.is_half_deleted:
            yield from self._kept()

    def _someone_won(self) -> Iterator[str]:
        """Two must not refuse each other."""
        race = self.race
        may_start = [one for one in self.drivers if not race.before or race.people.get(one, OWNER).data == OWNER.data]
        is_due = any(one.verb in BRINGING or (one.verb == "resume" and race.before) for one in may_start)
        if (
            is_due
            and race.state != "running"
            and not self._may_fail
            and all(one.status in (1, 2) for one in race.commands)
        ):
            yield "both were refused"

    def _submitted(self) -> Iterator[str]:
        """Each that says that the cluster has the sweep has a job which took the lease."""
        typed = {command.pid for command in self.race.desk.commands}
        taken = [holder for holder in self.holders if holder.pid not in typed]
        handed = [one for one in self.drivers if one.status == 0 and "job" in one.answer]
        if len(handed) > len(taken):
            yield f"{len(handed)} handed the sweep to the cluster, but {len(taken)} of their jobs took it"

    def _driven(self, command: Command) -> Iterator[str]:
        person, held = self.race.people.get(command), self._held(command)
        if command.status == 0 and "job" not in command.answer:
            since = held[-1].began if held else command.began
            has_gone_on = bool(self.holders) and self.holders[-1].began > since
            if command.verb != "finish" and not held:
                yield f"{command} exits with 0, but never held the sweep"
            if not self.record or (self.record.state != "finished" and not has_gone_on):
                yield f"{command} exits with 0, but the sweep has not finished"
        if command.status == 130 and "stop" not in self.race.pair:
            yield f"{command} says that it was stopped, but no one stopped it"
        if person and command.status == 0:
            if not self.record or person.lr not in self._rates():
                yield f"{command} exits with 0, but the sweep never had its settings"
            elif self.record.fingerprints != prepared(self.race.desk.folder, person.data).fingerprints:
                yield f"{command} exits with 0, but the sweep has other data"
        if person and command.status in (1, 2) and person.lr in self._rates() and not self._may_fail:
            yield f"{command} exits with {command.status}, but the sweep has taken its settings"

    def _stopped(self) -> Iterator[str]:
        """Whoever drove or started the sweep when `stop` began has let go by its end, or has been replaced."""
        for command in self._succeeded("stop"):
            met = self.race.met[command]
            since = [holder for holder in self.holders if met and holder.ticket == met.ticket]
            if since and since[-1].heartbeat > command.ended:
                successors = [holder for holder in self.holders if holder.number > since[-1].number]
                if not successors or successors[0].began > command.ended:
                    yield f"{command} exits with 0, but the driver with lease {since[-1].number} went on"

    def _synced(self) -> Iterator[str]:
        """`ui` leaves a sweep to its driver without a word, and `sync` says so."""
        is_at_rest = self.race.state != "long" and not self.drivers
        filling = [one for one in self._succeeded("sync") if one.answer["runs"] is not None]
        filling += [one for one in self._succeeded("ui") if is_at_rest and "Warning" not in one.said]
        if filling:
            there = {run.data.tags["trial"] for run in checks.runs_in(self.records, self.mlflow)}
            lacking = {name for name, trial in self.race.trials_before.items() if trial.ended} - there
            if lacking:
                yield f"{filling[0]} exits with 0, but MLflow lacks {sorted(lacking)}"
            if is_at_rest and not self.race.disturbed and not {"stop", "delete"} & set(self.race.pair):
                yield from checks.mlflow_runs(self.records, self.mlflow)

    def _pulled(self) -> Iterator[str]:
        said = {model["trial"] for one in self._succeeded("pull") for model in one.answer["models"].values()}
        try:
            if said and read_manifest(self.race.pulled).trial not in said:
                yield f"pull exits with 0, but its folder does not hold {sorted(said)}"
        except JemsweepError as error:
            yield f"pull exits with 0, but {error}"

    def _deleted(self) -> Iterator[str]:
        """Nothing is left, unless someone who brought a file has begun a new sweep."""
        if self.is_half_deleted and not self.race.disturbed:
            yield "delete began, and broke off"
        if not self.is_deleted:
            return
        if not self.record:
            yield from (f"delete exits with 0, but {left}" for left in checks.remains(self.records, self.mlflow))
        elif self.record.created < self._succeeded("delete")[0].began or self._rates()[0] == OWNER.lr:
            yield "delete exits with 0, but the sweep is there"
        for one in self.drivers:
            if one.status == 0 and self.race.jobs.get(one.answer.get("job")) == "FAILED" and not self.race.disturbed:
                yield f"{one} exits with 0, but its job has failed"

    def _kept(self) -> Iterator[str]:
        """What was there stays, unless someone asked for a change."""
        before, rates = self.race.before, self._rates()
        if len(set(rates)) < len(rates):
            yield f"damage: {self.race}: earlier settings were put back"
        if before and not self.is_deleted:
            trials = self.records.read_trials()
            if not self.record or self.record.id != before.id or self.race.trials_before.keys() - trials.keys():
                yield f"damage: {self.race}: the sweep or one of its trials is gone"
            for name in self.race.trials_before.keys() & trials.keys():
                yield from checks.gone_back(self.race.trials_before[name], trials[name])

    @property
    def _may_fail(self) -> bool:
        """For a fault, or since it was finished before its first epoch."""
        return self.race.disturbed or bool(self.record and self.record.cut_short and self.record.state == "failed")

    def _rates(self) -> list[float]:
        """The learning rates that the sweep has had, oldest first."""
        sweeps = map(self.record.sweep_at, range(self.record.revision + 1)) if self.record else ()
        return [sweep.document["models"]["cnn"]["lr"] for sweep in sweeps]

    def _held(self, command: Command) -> list[lease.Holder]:
        return [holder for holder in self.holders if holder.pid == command.pid]

    def _succeeded(self, verb: str) -> list[Command]:
        return [command for command in self.race.commands if command.verb == verb and command.status == 0]


def own_data(race: Race) -> Iterator[str]:
    """The sweep has the data that it names, and holds no other. `same_weights` tells whether it trained on that."""
    record, folder = race.records.find_sweep(), race.desk.folder
    names = {Path(key).name for key in race.records.store.keys(race.records.name)}
    for seed in range(3) if record else ():
        data = prepared(folder, seed)
        files = {table.pixels.path.name for table in data.sets.values() if table.pixels}
        files.add(Path(race.records.table_key(table_hash(data))).name)
        if record.sweep.file.data.path != str(folder / f"data-{seed}.npz"):
            yield from (f"another's data: {race}: the store holds {name}" for name in sorted(files & names))
        elif record.fingerprints != data.fingerprints:
            yield f"another's data: {race}: the sweep names {record.sweep.file.data.path}, but has other images"


def whole_model(folder: Path) -> Iterator[str]:
    """A pull leaves one whole model, or nothing."""
    yield from (f"broken model: {path} is left" for path in folder.parent.iterdir() if path != folder)
    if folder.exists():
        try:
            manifest = read_manifest(folder)
            verified_weights(folder, manifest)
            for name, sha256 in ((FITTED, manifest.fitted and manifest.fitted.sha256), (TABLE, manifest.table)):
                if sha256:
                    verified(folder / name, sha256)
            if (folder / MODEL_CARD).read_text(encoding="utf-8") != model_card(manifest):
                yield f"broken model: {folder} has the card of another model"
        except (JemsweepError, OSError) as error:
            yield f"broken model: {error}"


@cache
def prepared(folder: Path, seed: int) -> Prepared:
    """One person's images, as a sweep of them alone reads them."""
    return load_inputs(SweepConfig.parse(document(folder, "any", Person(seed, OWNER.lr)))).first
