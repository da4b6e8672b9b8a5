"""What a trial's run holds: parameters, metrics, tags and a description, as pure functions of the records."""

import hashlib
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

from orchestrator.records.checkpoints import Checkpoints
from orchestrator.records.storage import Records
from orchestrator.records.sweep import SweepRecord
from orchestrator.records.trial import Trial, trial_id
from orchestrator.search.ranking import meets_requirements
from orchestrator.search.revisions import has_earlier_objective
from orchestrator.search.summary import comparable_settings, shown_metrics, unsteered_sets
from trainables.data.checks import alarms
from trainables.evaluation.metric_names import PROGRESS
from trainables.settings.seen import seen_sets
from trainables.settings.sources import UNLABELLED
from trainables.training.progress import Epoch, changes_of

FRONT = "jemsweep.front"  # the tag of a trial that is on its model's Pareto front
# What the default ladder changes. Every run shows these, so that a rescued run can be set beside the others.
RESCUED_SETTINGS = ("lr", "slope_penalty", "generative_weight", "sgld.steps")
# A run's page sorts its charts by the metrics' names, so the main curves are logged again under one that comes first.
CURVES = "_curves/"
MAIN_CURVES = (*(f"val/{name}" for name in PROGRESS), "val/loss", "train/loss", "sampler/gap")


def safe_name(name: str) -> str:
    """One name that MLflow refuses drops its whole batch, and a metric's name may hold a class's."""
    if re.fullmatch(r"[\w\-. /]{1,240}", name) and posixpath.normpath(name) == name and name[0] not in "./":
        return name
    plain = re.sub(r"[^\w\- /]|(?<!\w)/", "_", name)
    return f"{plain[:230]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def as_text(value: Any) -> str:
    """A number is written in full and with no exponent, since MLflow's table cuts off the end of a long value."""
    if isinstance(value, float):
        return format(Decimal(str(value)), "f")
    return (json.dumps(value) if isinstance(value, tuple | list) else str(value))[:6000]


def params(record: SweepRecord, trial: Trial) -> dict[str, str]:
    """The settings as proposed, and under `effective.` the searched or rescued ones at the best epoch."""
    sweep = record.sweep
    values = comparable_settings(record, trial) | {"model": trial.model}

    searched = [key for one in sweep.models.values() for key in one.space.ranges]
    effective = {key: values[key] for key in (*searched, *RESCUED_SETTINGS) if key in values} | trial.effective
    values |= {f"effective.{key}": value for key, value in effective.items()}
    return {safe_name(key): as_text(value) for key, value in values.items()}


def tags(records: Records, record: SweepRecord, trial: Trial, winners: Collection[str]) -> dict[str, str]:
    sweep, best, origin = record.sweep, trial.best, trial.origin
    checkpoint = Checkpoints(records, trial.id).key(trial.weights.checkpoint) if trial.weights else None
    backbone = record.settings_of(trial).network.name
    values = {
        **{safe_name(key): value for key, value in sweep.file.tracking.tags.items()},
        "sweep": sweep.name,
        "trial": trial.id,
        "model": trial.model,
        "kind": trial.kind,
        "state": trial.state,
        "positive": record.positive,
        "winner": trial.id in winners,
        "reported": trial_id(trial.model, trial.number) in winners and not trial.fold,  # a winner or its repeat
        "chosen": trial.id in record.chosen.values() if record.chosen else None,  # by hand
        "fold": record.folds[trial.fold - 1] if 0 < trial.fold <= len(record.folds) else None,
        "revision": trial.revision if record.changes else None,
        "meets_require": meets_requirements(trial) if record.sweep.models[trial.model].require else None,
        "crashes": trial.crashed or None,
        "restarts": len(trial.restarts),
        "stalled": bool(best and best.stalled),
        "checkpoint": records.store.address(checkpoint) if checkpoint else "",
        "reason": trial.reason,
        "objective": objective(record, trial),
        "backbone.sha256": record.backbones.get(backbone),
        **{safe_name(f"code.{module}"): sha256 for module, sha256 in record.code_of(trial).items()},
        "unsteered_ood": ", ".join(unsteered_sets(record)) or None,
        **shortcut_tags(record),
        "seen_ood": ", ".join(seen_sets(sweep.file.ood, record.settings_of(trial))) or None,
        "host": trial.host,
        "device": trial.device,
        **trial.usage.tags(),
        "mlflow.user": origin and origin.user,
        "mlflow.source.git.commit": origin and origin.commit,
        **{f"restart.{number}": restart for number, restart in enumerate(trial.restarts, 1)},
        **{f"version.{library}": version for library, version in record.versions.items()},
    }
    known = {key: value for key, value in values.items() if value is not None}
    return {key: str(value).lower() if isinstance(value, bool) else str(value)[:5000] for key, value in known.items()}


def shortcut_tags(record: SweepRecord) -> dict[str, str]:
    """Each check's AUROC, and the alarm if there is one."""
    checked = alarms.checked(record.overview.get("shortcuts", {}))
    values = {safe_name(f"shortcuts.{name}"): str(found["auroc"]) for name, found in checked.items()}
    is_alarming = any(found["alarm"] for found in checked.values())
    return values | {"shortcut_alarm": str(is_alarming).lower()} if checked else {}


def shortcut_alarm(record: SweepRecord) -> str:
    """Markdown, which is empty if there is no alarm."""
    alarm = alarms.alarm(record.overview.get("shortcuts", {}), lambda name: _as_plain_text(repr(name)))
    return alarm and f"⚠ {alarms.LEAD} {alarm}"


def objective(record: SweepRecord, trial: Trial) -> str:
    """The one under which its epochs are scored now."""
    return " ".join(f"{weight:+g} × {name}" for name, weight in record.sweep.models[trial.model].objective.items())


def description(records: Records, record: SweepRecord, trial: Trial, winner: bool, warnings: Sequence[str]) -> str:
    """Markdown. The table shows its first words beside the run's name, so what matters most comes first."""
    sentences = []
    if winner:
        sentences.append("Winner, chosen by hand." if trial.id in record.chosen.values() else "Winner.")
        sentences += filter(None, [shortcut_alarm(record)])
        sentences += [f"⚠ {_as_plain_text(warning)}" for warning in _concerning(record, trial, warnings)[:5]]
    if trial.best and trial.best.stalled:
        sentences.append("⚠ Stalled: its sampler did not reach the data, so it is a classifier but no density.")
    if trial.state == "diverged":
        sentences.append("⚠ Diverged.")
    if trial.state == "pruned":
        sentences.append(f"Pruned after epoch {trial.epoch}.")
    if trial.best and not meets_requirements(trial):
        sentences.append("Misses search.require.")
    if has_earlier_objective(record, trial):
        sentences.append("Trained under an earlier objective.")
    if trial.restarts and trial.state != "diverged":
        later = not trial.restarts_before_best
        sentences.append("Rescued after its best epoch." if later else "Rescued: copy its effective.* parameters.")
    sentences += [f"Rescue {n}: {_as_plain_text(str(restart))}." for n, restart in enumerate(trial.restarts[:5], 1)]
    if winner:
        words = ["jemsweep", "pull", records.name, "--trial", trial.id, "--to", trial.model]
        sentences.append(f"To pull it:\n\n    {shlex.join([*words, '--store', records.store.address()])}")
    return " ".join(sentences)


def _concerning(record: SweepRecord, trial: Trial, warnings: Sequence[str]) -> list[str]:
    """The report's warnings, but for the shortcuts' alarm and those that name only other models or their trials."""
    a_model = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, record.sweep.models))})(?:-\d{{3,}}\S*)?(?![\w-])")
    warnings = [warning for warning in warnings if not warning.startswith(alarms.LEAD)]
    return [warning for warning in warnings if trial.model in (a_model.findall(warning) or [trial.model])]


def _as_plain_text(text: str) -> str:
    """A warning may name a class, which Markdown would otherwise make a link or an image of."""
    return re.sub(r"([\\`*_\[\]<>])", r"\\\1", text[:500])


def datasets(record: SweepRecord) -> list[DatasetInput]:
    """Each set of images, with its fingerprint as the digest."""
    steering = [f"ood.{name}" for name in record.sweep.file.ood if name not in unsteered_sets(record)]
    inputs = []
    for key, source in record.sweep.sources.items():
        if key in record.fingerprints:
            where = json.dumps({"uri": ", ".join(source.paths or record.sweep.file.data.paths)})
            context = "training" if key in ("data", UNLABELLED) else "validation" if key in steering else "test"
            dataset = Dataset(key, record.fingerprints[key][:32], "local", where)
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
    return inputs


def start_time(record: SweepRecord, trial: Trial) -> float:
    """In seconds since 1970."""
    return trial.started or record.created


def end_time(record: SweepRecord, trial: Trial) -> float:
    return max([start_time(record, trial) + trial.seconds, *(epoch.time for epoch in trial.epochs)])


def attempt(trial: Trial, epoch: Epoch) -> int:
    """1 for an epoch before the first restart, 2 for one before the second, and so on."""
    return len(trial.restarts_before(epoch)) + 1


def epoch_metrics(record: SweepRecord, trial: Trial, logged: int) -> Iterator[Metric]:
    """Of the epochs after the first `logged`. The step is the epoch's number, so that all runs' curves line up."""
    proposed = record.settings_of(trial)
    for epoch in trial.epochs[logged:]:
        restarts = trial.restarts_before(epoch)
        lr = changes_of(restarts).get("lr", proposed.lr)
        values = {**epoch.metrics, "epoch": epoch.number, "restarts": len(restarts), "lr": lr}
        if epoch.score is not None:
            values["objective"] = epoch.score
        prefix = f"undone/{attempt(trial, epoch)}/" if epoch.undone else ""
        for name, value in values.items():
            yield Metric(safe_name(prefix + name), value, milliseconds(epoch.time), epoch.number)


def main_curves(trial: Trial, logged: int) -> Iterator[Metric]:
    """Likewise, of the epochs that stand."""
    for epoch in trial.epochs[logged:]:
        for name in MAIN_CURVES:
            if name in epoch.metrics and not epoch.undone:
                yield Metric(
                    CURVES + name.replace("/", "_"), epoch.metrics[name], milliseconds(epoch.time), epoch.number
                )


def rescue_metrics(record: SweepRecord, trial: Trial, logged: int) -> Iterator[Metric]:
    """The gap at each training step before an alarm, for the restarts after the first `logged`."""
    time = milliseconds(start_time(record, trial))  # a step has no time of its own
    for number, restart in enumerate(trial.restarts[logged:], logged + 1):
        for step, gap in enumerate(restart.gaps, restart.step - len(restart.gaps) + 1):
            yield Metric(f"rescue/{number}/gap", gap, time, step)


def results(record: SweepRecord, trial: Trial, winner: bool, model_id: str | None = None) -> list[Metric]:
    """Of a trial that has ended. MLflow's table shows a metric's last value, so the best epoch's are `best/…`."""
    best = trial.best
    if not trial.ended:
        return []
    values = {"seconds": trial.seconds, **trial.usage.metrics()}
    if best and best.score is not None:
        values |= {
            "best/objective": best.score,
            "best/epoch": best.number,
            own_objective(record, trial.model): best.score,
        }
        for name, value in shown_metrics(record, trial, winner).items():
            if name.startswith("val/"):
                values[f"best/{name}"] = value
            elif name.startswith(("test/", "external/", "hidden/")):
                values[name] = value
                if name.startswith("external/") and name.count("/") == 2 and trial.tested:
                    values |= zip((f"{name}_low", f"{name}_high"), trial.tested.intervals.get(name, ()), strict=False)
    step, time = (best.number, best.time) if best else (0, end_time(record, trial))
    return [Metric(safe_name(name), value, milliseconds(time), step, model_id) for name, value in values.items()]


def own_objective(record: SweepRecord, model: str) -> str:
    """A name for `best/objective` that no other model's runs have, since a chart draws every run that it can."""
    return f"best/{model}_objective" if len(record.sweep.models) > 1 else "best/objective"


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
