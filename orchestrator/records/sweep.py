"""`sweep.json`: what the store holds about a sweep as a whole."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from orchestrator.records.origin import Origin
from orchestrator.records.trial import Trial
from search_spaces.changes import CODE
from search_spaces.ranges import Params
from search_spaces.schema import ModelSearch, SweepConfig
from trainables.settings import Training
from trainables.settings.preprocessing import Preprocessing

if TYPE_CHECKING:
    from trainables.tasks import Task

SweepState = Literal["running", "finished", "stopped", "failed"]


@dataclass(frozen=True, kw_only=True)
class Change:
    """One change to a sweep that had started."""

    time: float  # seconds since 1970
    keys: dict[str, tuple[Any, Any]]  # dotted key: before, after. None stands for one that was not set
    user: str | None = None
    before: dict[str, Any] = field(default_factory=dict)  # the sweep's `models` and `search` until then
    winners: dict[str, str] = field(default_factory=dict)  # by model, the trial that had won until then


@dataclass(frozen=True)
class PilotTrial:
    """A trial of the earlier sweep that a model's `start_from` names."""

    params: Params  # its values of the settings that this model searches, as far as it had them
    merit: float  # its rank there, from 0 for the worst to 1 for the best


@dataclass(frozen=True, kw_only=True)
class SweepRecord:
    """`sweep.json`: a sweep's settings and state, and what identifies its data."""

    format: int = 4
    id: str
    created: float
    state: SweepState
    reason: str | None = None  # why it failed
    document: dict[str, Any]
    defaults: Params = field(default_factory=dict)  # those that it began with, where they have changed since
    classes: tuple[str, ...]
    multilabel: bool = False
    positive: str | None = None  # the class that figures such as the sensitivity are about, unless they name another
    shapes: dict[str, tuple[int, int, int]]  # of each model's images
    preprocessing: dict[str, Preprocessing] = field(default_factory=dict)  # of each model
    fingerprints: dict[str, str]
    table: str | None = None  # the SHA-256 of the file with what it has read
    staged: str | None = None  # the file in `data/` that lists the store's copy of its inputs
    reading: int | None = None  # for `migrations` alone: by which earlier rules a sweep with no table read its data
    backbones: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each pretrained backbone, by its name
    code: dict[str, str] = field(default_factory=dict)  # the hash of each of the user's own modules, by its name
    folds: tuple[str, ...] = ()  # the name of each fold of the cross-validation
    versions: dict[str, str]
    overview: dict[str, Any] = field(default_factory=dict)  # of the data, as `jemsweep data` prints it
    starts: dict[str, Params] = field(default_factory=dict)  # what `start_from` gave each model to try first
    pilots: dict[str, tuple[PilotTrial, ...]] = field(default_factory=dict)  # and the trials that guide it from there
    changes: tuple[Change, ...] = ()  # oldest first
    chosen: dict[str, str] = field(default_factory=dict)  # by model, the trial that `finish --winner` made its winner
    winners: dict[str, str] = field(default_factory=dict)  # as its driver last saw them, so that a loss is noticed
    lost: tuple[str, ...] = ()  # trials whose records are gone for good. Their numbers are not used again
    notifies: bool = False  # it was started with `notify`, whose URL is not kept
    address: str | None = None  # of the cluster to which it was submitted
    cut_short: bool = False  # by `finish` or `search.max_time`: nothing more is trained
    baselines: str | None = None  # the key of the data that the baselines have seen
    baseline_runs: int = 0  # how often they were started
    report: str | None = None  # its hash
    report_is_outdated: bool = False  # the stored page and tables are about another positive class
    origin: Origin | None = None  # of its latest start

    @cached_property
    def sweep(self) -> SweepConfig:
        return replace(SweepConfig.parse(self.document), defaults=self.defaults)

    @property
    def task(self) -> "Task":
        from trainables.tasks import task_for  # here, so that `status` need not import NumPy

        return task_for(len(self.classes), self.multilabel)

    @property
    def revision(self) -> int:
        """How often it has been changed."""
        return len(self.changes)

    def sweep_at(self, revision: int) -> SweepConfig:
        """The sweep with the models and the search that it had after this many changes."""
        if revision >= self.revision:
            return self.sweep
        if revision not in self._earlier:
            self._earlier[revision] = SweepConfig.parse(self.document | self.changes[revision].before)
        return self._earlier[revision]

    @cached_property
    def _earlier(self) -> dict[int, SweepConfig]:
        return {}

    def settings_of(self, trial: "Trial") -> Training:
        """Those that the trial began with, whatever has changed in the sweep since."""
        return self.sweep_at(trial.settings_revision).models[trial.model].space.settings(trial.params)

    def effective_settings_of(self, trial: "Trial") -> Training:
        """`Trial.effective`, as whole settings."""
        return self.settings_of(trial).changed(trial.changes_at_best)

    def code_of(self, trial: "Trial") -> dict[str, str]:
        """The hashes of the user's modules when the trial's best epoch was trained."""
        code: dict[str, str | None] = dict(self.code)
        for change in reversed(self.changes):
            if trial.best and trial.best.time < change.time:
                code |= {key[len(CODE) :]: was for key, (was, _) in change.keys.items() if key.startswith(CODE)}
        return {name: sha256 for name, sha256 in code.items() if sha256}

    def trained_under(self, trial: "Trial") -> ModelSearch:
        """Its model as it was when the trial was made. That one's objective and `require` pick its best epoch."""
        return self.sweep_at(trial.revision).models[trial.model]
