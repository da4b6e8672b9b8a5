"""Who is compared, and on what. It needs predictions alone: no sweep, store or torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from orchestrator.records.predictions import StoredPredictions
from orchestrator.report.blocks import Table
from orchestrator.report.entry import COMBINED, LEADING, Entry, having
from orchestrator.report.words import class_in_words, listed
from trainables.data.positive import needs_positive
from trainables.evaluation.baselines import with_temperature
from trainables.evaluation.figures import named
from trainables.evaluation.metric_names import CALIBRATED, EXTERNAL, METRICS, OOD_AUROC, UNSTEERED_AUROC, metric_of
from trainables.evaluation.operating_points import USUAL_GOAL, Goal, counts_for, fewest_for, threshold_text
from trainables.seeds import derive
from trainables.settings.seen import seen_notes

if TYPE_CHECKING:
    from orchestrator.records.trial import Trial

FEW_CLASSES = 3  # with more, what is shown for each class is folded
MOST_PLOTTED = 20  # classes that get a plot each


@dataclass
class ModelComparison:
    """Models and baselines that were tested on the same images."""

    classes: Sequence[str]
    steered: dict[str, bool] = field(default_factory=dict)  # for each OOD set, whether it took part in the search
    goal: Goal = USUAL_GOAL
    models: list[Entry] = field(default_factory=list)
    on_pixels: list[Entry] = field(default_factory=list)
    fewer_labels: dict[str, int] = field(default_factory=dict)  # the patients of each model with fewer than a baseline

    def add_model(
        self,
        name: str,
        runs: Sequence[StoredPredictions],
        trials: Sequence["Trial"] = (),
        method: str = "",
        seen: Sequence[str] = (),
    ) -> Self:
        model = replace(self._entry(name, runs), seen=seen)
        self.models.append(replace(model, trials=trials, method=method, first_name=trials[0].id if trials else name))
        return self

    def add_baseline(self, name: str, stored: StoredPredictions) -> None:
        self.on_pixels.append(replace(self._entry(name, [stored]), baseline=True))

    @cached_property
    def scaled(self) -> list[Entry]:
        """A plain classifier also competes with a temperature, which mends confidence and hardly changes any order."""
        plain = [model for model in self.models if model.method == "classifier" and not self.multilabel]
        return [_with_temperature(model) for model in plain]

    @property
    def entries(self) -> list[Entry]:
        return [*self.models, *self.scaled, *self.on_pixels]

    @property
    def baselines(self) -> list[Entry]:
        """Those that the page shows. Where models ship with a calibration, that takes the temperature's place."""
        return self.on_pixels if self.is_calibrated else [*self.scaled, *self.on_pixels]

    @property
    def baselines_rivals(self) -> list[Entry]:
        return [model for model in self.models if model.name not in self.fewer_labels]

    @property
    def classifying(self) -> list[Entry]:
        """The models, and the baselines that put the images in an order of their own."""
        return [*self.models, *having(self.on_pixels, "auroc")]

    @property
    def is_calibrated(self) -> bool:
        return any(model.table.predictions.calibrated is not None for model in self.models)

    @property
    def is_repeated(self) -> bool:
        return any(len(model.runs) > 1 for model in self.models)

    @property
    def multilabel(self) -> bool:
        return self.models[0].table.task.multilabel

    @property
    def kind(self) -> str:
        return "finding" if self.multilabel else "class"

    @property
    def positive(self) -> str | None:
        number = self.models[0].table.ground_truth.positive
        return None if number is None else self.classes[number]

    def labels(self, metrics: Sequence[str]) -> dict[str, str]:
        """By their keys in `estimates`. Where two classes have no positive one, a figure about it is given for each."""
        labels: dict[str, str] = {}
        for metric in metrics:
            label = metric_of(metric).label
            if needs_positive(metric) and not self.models[0].table.headline:
                labels |= {f"{metric}/{number}": f"{label} for {name}" for number, name in enumerate(self.classes)}
            else:
                labels[metric] = label
        return labels

    @cached_property
    def scored_classes(self) -> dict[int, str]:
        """By their numbers, those that the test data can score. Of two classes, the positive one stands for both."""
        numbers = self.models[0].table.reported
        return {number: self.classes[number] for number in numbers if having(self.models, f"auroc/{number}")}

    @property
    def plotted_classes(self) -> dict[int, str]:
        """With the words for a caption."""
        shown = islice(self.scored_classes.items(), MOST_PLOTTED)
        return {number: class_in_words(name) for number, name in shown}

    @property
    def many_classes(self) -> bool:
        return len(self.scored_classes) > FEW_CLASSES

    @property
    def thresholds_note(self) -> str:
        """How, and on which images, the thresholds were set."""
        results, (target, share) = self.models[0].first.results, self.goal
        if results.given_threshold is not None:
            return f"The threshold of {threshold_text(results.given_threshold)} was given, and not fitted."
        subject = "Each threshold" if len(self.scored_classes) > 1 else "The threshold"
        images, goal = f"{len(results.val_labels):,}", f"for a {target} of {100 * share:g}%"
        if results.val is results.test.familiar:  # an audited file with no validation rows
            return f"{subject} was set on these same {images} test images, {goal}."
        own = " Each repeat has its own." if self.is_repeated else ""
        said = f"{subject} was set on the {images} validation images, {goal} on new ones.{own}"
        counts = counts_for(results.val.task.truth(results.val_labels), target)
        scarce = [name for number, name in self.scored_classes.items() if counts[number] < fewest_for(share)]
        return f"{said} That cannot be promised for {listed(scarce, 5)}, of which they are too few." if scarce else said

    @property
    def ood_sets(self) -> list[str]:
        """Those that the search never saw come first."""
        return sorted(self.steered, key=self.steered.__getitem__)

    @property
    def leading_sets(self) -> list[str]:
        return [name for name in self.ood_sets if not self.steered[name]] or self.ood_sets

    @property
    def seen_notes(self) -> list[str]:
        return seen_notes({model.name: model.seen for model in self.models})

    @property
    def all_steered(self) -> bool:
        return all(self.steered.values())

    @property
    def headline(self) -> dict[str, str]:
        """The first screen's metrics by their keys in `estimates`, with their labels.

        With rare findings accuracy says nothing, since naming none is nearly always right.
        """
        labels = {name: METRICS[name].label for name in ("auroc", "ap" if self.multilabel else "accuracy", "ece")}
        if self.is_calibrated:
            labels[f"{CALIBRATED}/ece"] = "ECE, calibrated"
        if self.ood_sets:
            labels[LEADING] = METRICS[OOD_AUROC if self.all_steered else UNSTEERED_AUROC].label
        if having(self.models, COMBINED):
            labels[COMBINED] = "OOD AUROC by combined"
        return labels

    def recorded_names(self, entry: Entry, internal: Sequence[str], external: Sequence[str]) -> dict[str, str]:
        """The keys in `estimates` of these metrics and of the OOD AUROCs, by their names in `status` and MLflow."""
        keys = named({metric: metric for metric in self.labels(internal)}, self.classes, "test")
        keys[f"test/{OOD_AUROC if self.all_steered else UNSTEERED_AUROC}"] = LEADING
        for name in self.ood_sets:
            keys[f"test/ood/{name}/auroc"] = f"ood/{name}/{entry.own_score}/auroc"
            keys[f"test/ood/{name}/combined/auroc"] = f"ood/{name}/combined/auroc"
        elsewhere = [f"{EXTERNAL}/{name}/{metric}" for name in entry.first.external for metric in external]
        return {name: key for name, key in (keys | {key: key for key in elsewhere}).items() if key in entry.estimates}

    def table(
        self, name: str, header: Sequence[str], rows: Sequence[Sequence[Any]], title: str = "", note: str = ""
    ) -> Table:
        """Of rows that begin with an entry's name. It sets the baselines apart."""
        shown = frozenset(entry.name for entry in self.baselines)
        hidden = frozenset(entry.name for entry in self.scaled) - shown
        return Table(name, header, rows, title, note, baselines=shown, csv_only=hidden)

    def _entry(self, name: str, runs: Sequence[StoredPredictions]) -> Entry:
        # All ground truths are alike. With one object for all, its resamples are drawn once.
        truth = (self.models[0].first if self.models else runs[0]).ground_truth
        runs = [replace(run, ground_truth=truth) for run in runs]
        return Entry(name, runs, name, derive(name), self.goal, self.leading_sets)


def _with_temperature(model: Entry) -> Entry:
    runs = [replace(run, results=with_temperature(run.results)) for run in model.runs]
    name, first_name = f"{model.name} + temperature", f"{model.first_name} + temperature"
    return replace(model, name=name, first_name=first_name, runs=runs, trials=(), baseline=True)
