"""Sweeps, trials and files of predictions side by side: the settings that differ, the metrics and the differences."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import Any

from orchestrator.audit.cells import OTHER_FORMATS, read_cells
from orchestrator.audit.options import AuditOptions, Remarks
from orchestrator.audit.rival import on_test_images
from orchestrator.audit.run import Source
from orchestrator.report.entry import json_of
from orchestrator.search.headline import key_metrics
from orchestrator.store.base import Store
from orchestrator.sweep.contenders import Contender, Trained, contenders
from orchestrator.sweep.differences import Pair
from trainables.data.positive import about_positive
from trainables.data.sheets.reader import is_sheet
from trainables.errors import InputError, some
from trainables.settings.seen import seen_note

MOST = 24  # models, trials and files in one comparison


def names_a_file(name: str) -> bool:
    return is_sheet(name) or (Path(name).suffix.lower() in OTHER_FORMATS and Path(name).is_file())


def compare(names: Sequence[tuple[Store, str]], files: Mapping[str, Source], options: AuditOptions) -> dict[str, Any]:
    """What `compare --json` prints, for these names, each with its store, and these files.

    `options` say how to read the files, and their positive class overrules each sweep's own.
    """
    trained, pairs = _sweeps_and_pairs(names, len(files), options.positive)
    rivals, against_files, remarks = _files_and_pairs(files, replace(options, sheets=len(files)), trained)
    everyone, pairs = [*trained, *rivals], [*pairs, *against_files]
    if len(everyone) < 2:
        raise InputError(
            "There is nothing to compare it with. Name two sweeps, trials or files of predictions, "
            "as in pilot main/jem-003 or main old.csv."
        )
    guessing = [one.name for one in everyone if one.comparison.models and one.entry.guesses]
    notes = [f"{name} is no better than a constant guess, so it is never called better." for name in guessing]
    notes += [*_notes(trained), *remarks.notes, *remarks.cautions, *(note for pair in pairs for note in pair.notes())]
    return {
        "entries": [one.as_json() for one in everyone],
        "settings": _differing_settings(trained),
        "metrics": _metrics(everyone, trained),
        "differences": [row for pair in pairs if pair.classes for row in pair.differences()],
        "notes": list(dict.fromkeys(notes)),
    }


def _sweeps_and_pairs(
    names: Sequence[tuple[Store, str]], files: int, positive: str | None
) -> tuple[list[Trained], list[Pair]]:
    too_many = f"A comparison takes up to {MOST} models, trials and files. Name fewer, as SWEEP/MODEL."
    if len(names) + files > MOST:
        raise InputError(too_many)
    stores = {(name.partition("/")[0], store.address()) for store, name in names}
    if len(stores) > len(dict(stores)):
        raise InputError("Sweeps of one name in two stores cannot be told apart. Compare sweeps of different names.")
    seen: dict[str, Trained] = {}
    groups = [[seen.setdefault(one.name, one) for one in contenders(store, name, positive)] for store, name in names]
    if len(seen) + files > MOST:
        raise InputError(too_many)

    # A sweep's own models are compared in its report, so here they meet only if there is nothing else.
    across = [pair for first, second in combinations(groups, 2) for pair in product(first, second)]
    tested = [one for one in seen.values() if one.comparison.models]
    pairs = [Pair(a, b) for a, b in combinations(tested, 2) if not (across or files) or {(a, b), (b, a)} & {*across}]
    for pair in pairs:
        ours, theirs = pair.a.comparison.positive, pair.b.comparison.positive
        if pair.classes and ours and theirs and pair.classes[ours] != theirs:
            raise InputError(
                f"The positive class of {pair.a.source} is {ours}, and that of {pair.b.source} is {theirs}. "
                "Choose one for both with --positive."
            )
    return list(seen.values()), pairs


def _files_and_pairs(
    files: Mapping[str, Source], options: AuditOptions, trained: Sequence[Trained]
) -> tuple[list[Contender], list[Pair], Remarks]:
    """A file meets each sweep on that sweep's test images. Its own column is on the first sweep's."""
    remarks, tested = Remarks(), [one for one in trained if one.comparison.models]
    if files and not tested:
        raise InputError(
            "A file of predictions is scored on a sweep's test images, so name a sweep whose winner has been tested. "
            "To compare files alone, use `jemsweep audit`."
        )
    sheets = {name: read_cells(source, name, options) for name, source in files.items()}

    @cache
    def file_on(name: str, sweep: str) -> Contender:
        comparison = next(one.comparison for one in tested if one.source == sweep)
        return Contender(name, on_test_images(sheets[name], sweep, comparison, options, remarks))

    rivals = [file_on(name, tested[0].source) for name in files]
    pairs = [Pair(one, file_on(name, one.source)) for one in tested for name in files]
    return rivals, [*pairs, *(Pair(a, b) for a, b in combinations(rivals, 2))], remarks


def _differing_settings(everyone: Sequence[Trained]) -> dict[str, dict[str, Any]]:
    """A setting differs among those that have it: a classifier's lack of a sampler is said by its method."""
    differing = {}
    for key in dict.fromkeys(key for one in everyone for key in one.settings):
        values = json.loads(json.dumps({one.name: one.settings[key] for one in everyone if key in one.settings}))
        if any(value != next(iter(values.values())) for value in values.values()):
            differing[key] = values
    return differing


def _metrics(
    everyone: Sequence[Contender], trained: Sequence[Trained]
) -> dict[str, dict[str, dict[str, float | None]]]:
    """The test metrics with their intervals, and then each trial's own on validation data."""
    metrics: dict[str, dict[str, Any]] = {}
    for one in everyone:
        for name, estimate in one.estimates(one.entry.seed).items() if one.comparison.models else ():
            metrics.setdefault(name, {})[one.name] = json_of(estimate)
    for one in trained:
        own, record = one.trial.best.metrics if one.trial.best else {}, one.results.record
        if not record.multilabel:
            own = about_positive(own, record.classes, record.positive)
        model = record.sweep.models[one.trial.model]
        for name in [*key_metrics(own, ["val"]), *(name for name in model.objective if model.pareto and name in own)]:
            metrics.setdefault(name, {})[one.name] = {"value": own[name], "low": None, "high": None}
    return metrics


def _notes(everyone: Sequence[Trained]) -> Iterator[str]:
    untested = [one.name for one in everyone if not one.comparison.models]
    if untested:
        yield f"Only validation metrics are known of {some(untested)}: the test set meets only winners and repeats."
    for one in everyone:
        for entry in one.comparison.models:
            if entry.seen:
                yield seen_note(one.name, entry.seen)
        for address, fault, whose in one.results.unreadable:
            yield f"{address} is {fault}, so the test metrics leave out {whose}. {one.results.remedy}"
        if one.results.record.state != "finished":
            yield f"The sweep {one.source} has not finished, so its best trials may change."
    if any(one.comparison.is_repeated for one in everyone):
        yield "A model's test metrics are the mean over its winner and repeats. The rest is the winner's own."
