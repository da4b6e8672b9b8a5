"""Each winner on each sex, age band, view or site, and the gaps between them that are more than chance."""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Plot, Plots, Sheet, Table, Text, Verdict, section
from orchestrator.report.comparison import Comparison
from orchestrator.report.entry import Entry, cell_of
from orchestrator.report.forest import forest
from orchestrator.report.words import counted, decimal, listed
from trainables.evaluation.metric_names import METRICS, metric_of
from trainables.evaluation.subgroups import FEWEST, Gap, Group

FIGURES = ("auroc", "sensitivity", "specificity", "ece", "oe")
DRAWN = ("auroc", "sensitivity", "specificity")
MOST_ROWS = 12  # of a table that are not folded


@section("subgroups", "Subgroups")
def subgroups(comparison: Comparison) -> Iterator[Block]:
    models = [model for model in comparison.models if model.breakdown.groups]
    if not models:
        return
    groups = models[0].breakdown.groups  # all models have the same
    columns = list(dict.fromkeys(group.column for group in groups))
    yield Verdict(" ".join(_in_words(comparison, models)), f"Subgroups ({listed(columns)}).")
    for column, count in models[0].breakdown.unscored.items():
        yield Text(f"The column {column} has too many values, so its {count:,} rarest are left out.")

    yield _gaps(comparison, models)
    judged = [place for place, group in enumerate(groups) if not group.too_small]
    forests = [_forest(models, judged, metric) for metric in DRAWN if judged and metric in models[0].each[0]]
    yield Plots(
        "subgroups", forests, "Each group", "With 95% intervals by patient. Groups that are too small are not drawn."
    )
    yield _figures(comparison, models)
    if len(comparison.scored_classes) > 1:
        yield Sheet(_each_class(comparison, models))


def _in_words(comparison: Comparison, models: list[Entry]) -> Iterator[str]:
    first = models[0].breakdown
    if not first.comparisons:
        yield "The groups are too small to be compared."
        return
    uneven = [model for model in models if model.breakdown.gaps]
    for model in uneven[:2]:
        gap, *others = model.breakdown.gaps
        more = f", and {counted(len(others), 'more gap')}" if others else ""
        yield (
            f"{model.first_name} has {_metric_in_words(comparison, gap)} {decimal(gap.own)} where {gap.column} is "
            f"{gap.value}, against {decimal(gap.others)} elsewhere{more}."
        )
    if uneven[2:]:
        yield f"There are gaps for {listed([model.first_name for model in uneven[2:]])} too."
    if not uneven:
        yield f"No gap survives the correction for {counted(first.comparisons, 'comparison')}."
    small = sum(group.too_small for group in first.groups)
    if small:
        yield f"{counted(small, 'group')} {'is' if small == 1 else 'are'} too small to judge."


def _metric_in_words(comparison: Comparison, gap: Gap) -> str:
    label, (_, _, number) = metric_of(gap.metric).label, gap.metric.partition("/")
    if not number:
        return f"mean {label}"
    return f"{label} for {comparison.classes[int(number)]}" if len(comparison.scored_classes) > 1 else label


def _gaps(comparison: Comparison, models: list[Entry]) -> Table:
    rows = [
        [
            model.first_name,
            f"{gap.column}: {gap.value}",
            _metric_in_words(comparison, gap),
            gap.own,
            gap.others,
            cell_of(gap.difference),
            gap.p,
        ]
        for model in models
        for gap in model.breakdown.gaps
    ]
    header = ["model", "group", "metric", "in the group", "in the others", "difference", "corrected p"]
    note = (
        "Each group is held against the other groups of its column. These gaps survive Holm’s correction for a "
        f"model’s {models[0].breakdown.comparisons:,} comparisons. The intervals are not corrected."
    )
    return Table("gaps", header, rows, "Gaps that are more than chance", note, unfolded=MOST_ROWS // 2)


def _forest(models: list[Entry], places: list[int], metric: str) -> Plot:
    rows = [_name(models[0].breakdown.groups[place]) for place in places]
    series = {
        model.first_name: [cell_of(model.breakdown.groups[place].estimates.get(metric)) for place in places]
        for model in models
    }
    label, whole = METRICS[metric].label, models[0].each[0][metric].value
    return forest(f"{label[0].upper()}{label[1:]}", label, rows, series, line=whole if len(models) == 1 else None)


def _figures(comparison: Comparison, models: list[Entry]) -> Table:
    """With one class to find, the images that have it are counted too."""
    counted_classes = comparison.scored_classes if len(comparison.scored_classes) == 1 else {}
    rows = [
        [
            model.first_name,
            _name(group),
            group.images,
            group.patients,
            *(int(group.positives[number]) for number in counted_classes),
            *(cell_of(group.estimates.get(metric)) for metric in FIGURES),
            "too small" if group.too_small else None,
        ]
        for model in models
        for group in model.breakdown.groups
    ]
    header = ["model", "group", "images", "patients", *("positives" for _ in counted_classes)]
    header += [*(METRICS[metric].label for metric in FIGURES), "remark"]
    means = "" if counted_classes else f"Each figure is a mean over every {comparison.kind} that the group can score. "
    note = (
        f"{means}All groups share the thresholds. {comparison.thresholds_note} A group is too small unless {FEWEST} "
        f"of its patients have a {comparison.kind} and {FEWEST} have not. The ECE is larger in a smaller group."
    )
    return Table("subgroups", header, rows, note=note, unfolded=max(MOST_ROWS, len(models[0].breakdown.groups)))


def _each_class(comparison: Comparison, models: list[Entry]) -> Table:
    rows = [
        [
            model.first_name,
            _name(group),
            name,
            int(group.positives[number]),
            *(cell_of(group.estimates.get(f"{metric}/{number}")) for metric in FIGURES),
            None if number in group.judged else "too small",
        ]
        for model in models
        for group in model.breakdown.groups
        for number, name in comparison.scored_classes.items()
    ]
    header = ["model", "group", comparison.kind, "positives", *(METRICS[metric].label for metric in FIGURES), "remark"]
    return Table("subgroups-classes", header, rows, f"Each {comparison.kind} in each group")


def _name(group: Group) -> str:
    return f"{group.column}: {group.value}"
