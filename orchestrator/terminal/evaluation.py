"""What `evaluate` says in the terminal: the short form of the report's first screen."""

from collections.abc import Iterator

from rich.table import Table

from orchestrator.export.pulled import PulledModel
from orchestrator.export.scoring import Scoring, ScoringOptions
from orchestrator.report.blocks import Objection
from orchestrator.report.short_answer import MOST_CLASSES, Scored, diseases_in, short_form
from orchestrator.report.words import class_in_words, listed, spelt
from orchestrator.terminal.console import errors, results, tell
from orchestrator.terminal.tables import table
from trainables.data.checks import alarms
from trainables.evaluation import external
from trainables.evaluation.metric_names import CALIBRATED, METRICS
from trainables.evaluation.operating_points import goal_of, threshold_text

OF_A_CLASS = ("auroc", "sensitivity", "specificity", "npv")
MOST_ROWS = 20
MANY_FOREIGN = 0.25  # a share of the images. Review calls 0.05 of familiar ones foreign


def show_scoring(found: Scoring, pulled: PulledModel, options: ScoringOptions, as_json: bool) -> None:
    manifest = pulled.manifest
    name = f"{manifest.model}’s ensemble" if manifest.members else manifest.trial
    scored = Scored(name, manifest.classes, found.table, found.estimates, found.thresholds)
    lines = short_form(scored, list(_objections(found, pulled, options)))
    for line in (*lines[:3], "", *lines[3:], *_details(scored, pulled, options)):
        tell(line, as_json)
    if len(found.table.reported) > MOST_CLASSES:
        (errors if as_json else results).print(_each_class(scored))
    if alarm := alarms.alarm(manifest.shortcuts):
        tell(f"\n{alarms.LEAD} {alarm}\n", as_json)
    if not as_json:
        tell(f"In brackets are 95% intervals. --json gives all {len(found.metrics):,} figures.")


def _objections(found: Scoring, pulled: PulledModel, options: ScoringOptions) -> Iterator[Objection]:
    """From these images, and from what the sweep had found."""
    manifest = pulled.manifest
    failed = manifest.failures()
    if found.elsewhere:
        there = external.under(options.split, found.metrics, found.intervals)
        here = external.under("test", manifest.metrics, manifest.intervals)
        if options.sensitivity or options.specificity:  # the sweep's shares are at other thresholds
            here = {name: figure for name, figure in here.items() if name.startswith("auroc")}
        failed = external.failures("these images", there, here, manifest.classes, manifest.positive)[:1] or failed
    yield from (Objection(clause, grave=True) for clause in failed[:2])
    if sources := [alarms.source_of(name, one) for name, one in manifest.shortcuts.items() if one["alarm"]]:
        yield Objection(f"the labels of its own data can be told from {listed(sources)}", grave=True)
    if (foreign := found.table.predictions.flags["foreign"].mean()) > MANY_FOREIGN:
        yield Objection(f"{foreign:.0%} of these images are unlike those that it was trained on")
    if options.split == "val" and not found.elsewhere:
        yield Objection("it was chosen by these validation images, which flatters it")


def _details(scored: Scored, pulled: PulledModel, options: ScoringOptions) -> Iterator[str]:
    estimates, fitted = scored.estimates, pulled.manifest.fitted
    if len(scored.table.reported) <= MOST_CLASSES and "auroc" in estimates:
        for number in diseases_in(scored.table, scored.classes):
            npv, ppv = estimates.get(f"npv/{number}"), estimates.get(f"ppv/{number}")
            if npv and ppv:
                yield (
                    f"Where it rules out {class_in_words(scored.classes[number])}, the share that is right (NPV) is "
                    f"{spelt(npv)}. Where it calls it, that share (PPV) is {spelt(ppv)}."
                )
    if fitted:
        goal = goal_of(options.sensitivity, options.specificity)
        held_out = f"images of {fitted.site}" if fitted.site else "validation images"
        yield f"Thresholds are set on {fitted.images:,} {held_out}, for a {goal.target} of {goal.share:g}."
    else:
        yield "It has no thresholds, and so no sensitivity. `jemsweep calibrate` sets them."
    if "auroc" in estimates:
        after = estimates.get(f"{CALIBRATED}/ece", estimates["ece"])
        mended = f", and {spelt(after)} with --calibrated" if spelt(after) != spelt(estimates["ece"]) else ""
        yield f"Its ECE, the gap between confidence and accuracy, is {spelt(estimates['ece'])}{mended}."
    score = "combined" if pulled.model.detectors else pulled.model.own_score
    for name in {**pulled.manifest.ood, **options.ood}:
        if area := estimates.get(f"ood/{name}/{score}/auroc"):
            yield f"Its score `{score}` tells the OOD set {name} from these images with an AUROC of {spelt(area)}."
    if radius := estimates.get("adversarial/radius"):
        accuracy = estimates["adversarial/accuracy"]
        yield f"Under attack at an L2 radius of {radius.value:g}, its accuracy is {spelt(accuracy)}."
    if kid := estimates.get("samples/kid"):
        yield f"Its samples have a KID of {spelt(kid)}, and {estimates['samples/copies'].value:.0%} of them are copies."
    for name in filter(estimates.get, pulled.model.settings.own_metrics):
        yield f"Its {name} is {spelt(estimates[name])}."


def _each_class(scored: Scored) -> Table:
    numbers = scored.table.reported[:MOST_ROWS]
    metrics = [
        name for name in OF_A_CLASS if name in scored.estimates and (name != "npv" or "auroc" in scored.estimates)
    ]
    made = table("", "threshold", *(METRICS[name].label for name in metrics))
    for number in numbers:
        figures = [scored.estimates.get(f"{name}/{number}") for name in metrics]
        if any(figures):
            cells = [spelt(figure) if figure else "" for figure in figures]
            made.add_row(scored.classes[number], threshold_text(scored.thresholds[number]), *cells)
    return made
