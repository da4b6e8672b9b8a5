"""A methods paragraph for a paper. It states only what the record holds."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from orchestrator.inputs.labels import training_set
from orchestrator.records.trial import Trial
from orchestrator.report.blocks import Block, Methods, section
from orchestrator.report.results import Results
from orchestrator.report.sections.statistics import statistics_in_words
from orchestrator.report.settings import kind_of, network_of, objective_of, settings_in_effect
from orchestrator.report.words import counted, listed, times
from orchestrator.search import ranking
from trainables.settings.sources import DIGITS
from trainables.training.progress import short

METHODS = {
    "classifier": "a classifier",
    "control": "a classifier that also learnt to tell the data from made-up outliers,",
    "jem": "a joint energy-based model (JEM)",
    "mc_dropout": "a classifier with Monte Carlo dropout",
    "laplace": "a classifier with a Laplace approximation",
    "ensemble": "a deep ensemble",
    "heteroscedastic": "a heteroscedastic classifier",
    "pbp": "a network trained by probabilistic backpropagation",
}
SAMPLERS = {
    "gp": "Bayesian optimisation with a Gaussian process",
    "tpe": "a tree-structured Parzen estimator",
    "random": "random search",
    "grid": "a grid search",
    "one_at_a_time": "varying one setting at a time",
}
OPTIMIZERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD", "nesterov": "SGD with Nesterov momentum"}
# The settings that have a sentence of their own, and those that do not change what is learnt.
UNSAID = re.compile(
    r"method|model|loop|network\.(name|frozen)|epochs|optimizer|lr|batch_size|augment\..*|data\.(size|labelled)"
    r"|guard\..*|fast|scores|recipe"
)
FACTORS = ("accumulate", "backbone_lr", "data.fraction")  # which do nothing at 1
SPLITS = {"train": "training", "val": "validation", "test": "testing"}
LIBRARIES = {"jemsweep": "jemsweep", "torch": "PyTorch"}


@section("methods", "Methods, for a paper")
def methods(results: Results) -> Iterator[Block]:
    if not results.comparison.models:
        return
    sentences = [*_data(results), *_models(results), *_history(results), *statistics_in_words(results.comparison)]
    versions = results.record.versions
    libraries = [f"{name} {versions[key]}" for key, name in LIBRARIES.items() if key in versions]
    if libraries:
        sentences.append(f"The software was {listed(libraries)}.")
    yield Methods(" ".join(sentences))


def _data(results: Results) -> Iterator[str]:
    record, overview = results.record, results.record.overview
    if not overview:
        return
    kinds = "findings, of which an image may show several" if record.multilabel else "classes"
    name, classes = _name_of(record.sweep.file.data.paths), listed(record.classes, 20)
    yield f"The data, {name}, held {_size(overview)}, with {len(record.classes)} {kinds} ({classes})."
    splits = [f"{_size(counts)} for {SPLITS[split]}" for split, counts in overview["splits"].items()]
    yield f"It was split into {listed(splits)}."
    external = [f"{name} ({_size(counts)})" for name, counts in overview["external"].items()]
    if external:
        yield f"External testing was on {listed(external, 20)}, with no refitting."
    if overview["shortcuts"].get("border", {}).get("auroc") is not None:
        yield (
            "Shortcuts were sought by ridge regressions on the files’ properties and on the images’ border, "
            "cross-validated in five folds across training and validation patients."
        )
    for steered, use in ((True, "also took part in validation"), (False, "served for testing alone")):
        sets = [name for name, flag in results.comparison.steered.items() if flag == steered]
        if sets:
            yield f"As out-of-distribution data, {listed(sets, 20)} {use}."


def _name_of(paths: Sequence[str]) -> str:
    """A sheet is named with its folder, since `labels.csv` says nothing."""
    parts = [PurePath(path).parts[-2 if PurePath(path).suffix in (".csv", ".tsv", ".xlsx") else -1 :] for path in paths]
    return "scikit-learn’s digits" if DIGITS in paths else listed(["/".join(names) for names in parts])


def _size(counts: dict[str, Any]) -> str:
    """With as many patients as images, the patients may simply not be known."""
    patients = f" of {counted(counts['patients'], 'patient')}" if counts["patients"] < counts["images"] else ""
    return counted(counts["images"], "image") + patients


def _models(results: Results) -> Iterator[str]:
    for model in results.comparison.models:
        winner = model.trials[0]
        yield from _training(results, winner)
        if counts := results.record.overview.get("labelled", {}).get("models", {}).get(model.name):
            yield f"It learnt from {training_set(counts)}."
        if model.seen:
            yield f"It was trained against outliers that were made in the same way as {listed(model.seen, 20)}."
        yield from _search(results, winner)
        if len(model.runs) > 1:
            yield f"The chosen settings were trained {len(model.runs)} times in all, with different seeds."
        folds = [fold for fold in ranking.folds_of(winner, results.trials) if fold.tested]
        if folds:
            column = results.record.sweep.file.search.fold_by
            how = f"leaving out one {column} at a time" if column else "keeping any patient’s images together"
            yield f"They were cross-validated on {len(folds)} folds of the training and validation data, {how}."


def _training(results: Results, winner: Trial) -> Iterator[str]:
    settings = results.record.effective_settings_of(winner)
    _, height, width = results.record.shapes[winner.model]
    values = settings_in_effect(results.record, winner)
    method = METHODS.get(kind_of(settings) if settings.method in METHODS else "", f"the method {settings.method}")
    method = f"trained by the loop {values['loop']}" if "loop" in values else method
    yield (
        f"The model {winner.model} was {method} on the network {network_of(settings.network)}, "
        f"with images of {height} × {width} pixels."
    )
    optimizer = OPTIMIZERS.get(settings.optimizer, settings.optimizer)
    how = f" by {optimizer} at a learning rate of {short(values['lr'])}" if "lr" in values else ""
    batches = f", in batches of {values['batch_size']}" if "batch_size" in values else ""
    assert winner.best
    yield (
        f"It was trained for {counted(winner.epoch, 'epoch')}{how}{batches}, "
        f"and the weights of epoch {winner.best.number} were kept."
    )
    augmentations = {key.removeprefix("augment."): value for key, value in values.items() if key.startswith("augment.")}
    if used := _in_use(augmentations):
        yield f"Its training images were augmented at random ({used})."
    others = {key: value for key, value in values.items() if not UNSAID.fullmatch(key)}
    others = {key: value for key, value in others.items() if key not in FACTORS or value != 1}
    if used := _in_use(others):
        yield f"Its other settings, but for those that were off, were {used}."
    earlier = len(winner.restarts_before_best)
    if earlier:
        yield f"Before that epoch it diverged, and was rolled back {times(earlier)} with safer settings."
    if len(winner.restarts) > earlier:
        yield "It diverged after that epoch, so the kept weights owe nothing to the remedies that followed."


def _in_use(values: dict[str, Any]) -> str:
    """As in `flip and rotate 10`. What is switched off is left out."""
    used = {key: value for key, value in values.items() if value and value != "none"}
    return listed([key if value is True else _with_value(key, value) for key, value in used.items()], len(used))


def _with_value(key: str, value: Any) -> str:
    is_path = isinstance(value, str) and PurePath(value).is_absolute()
    return f"{key} {PurePath(value).name if is_path else short(value)}"


def _search(results: Results, winner: Trial) -> Iterator[str]:
    record = results.record
    model = record.sweep.models[winner.model]
    searched = [trial for trial in results.trials if trial.model == winner.model and trial.searched]
    if len(searched) > 1 and model.space.ranges:
        pruned = sum(trial.state == "pruned" for trial in searched)
        halving = f", of which successive halving stopped {pruned} early" if pruned else ""
        sampler = record.sweep.file.search.sampler
        yield (
            f"Its settings ({listed(list(model.space.ranges), 20)}) were searched by "
            f"{SAMPLERS.get(sampler, f'the Optuna sampler {sampler}')} in {len(searched)} trials{halving}."
        )
        yield f"The chosen values were {listed([_with_value(*one) for one in winner.effective.items()], 40)}."
    epoch_by, trial_by = objective_of(record.trained_under(winner), of_epochs=True), objective_of(model)
    finalists = len(ranking.finalists(record, winner.model, results.trials))
    if winner.model in record.chosen:
        yield f"The trial was chosen by hand, and its epoch on validation data by {epoch_by}."
    elif len(searched) > 1:
        mean = f", as the mean over the repeats of {finalists} finalists" if finalists > 1 else ""
        yield f"On validation data, the epoch was chosen by {epoch_by} and the trial by {trial_by}{mean}."
    else:
        yield f"The epoch was chosen on validation data, by {epoch_by}."


def _history(results: Results) -> Iterator[str]:
    if results.record.changes:
        yield f"The study was changed {times(len(results.record.changes))} after it had begun."
    yield f"In all, {counted(len(ranking.met_test_set(results.trials)), 'trained model')} met the test set."
