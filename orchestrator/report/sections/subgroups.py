"""Each winner on each sex, age band, view or site, and the gaps between them that are more than chance."""

from collections.abc import Iterable, Iterator
from itertools import product

from orchestrator.report.blocks import Block, Fold, Objection, Plots, Table, Text, Verdict, folded_if, section
from orchestrator.report.comparison import ModelComparison
from orchestrator.report.drawing import Plot
from orchestrator.report.entry import cell_of
from orchestrator.report.forest import forest
from orchestrator.report.verdicts import leader
from orchestrator.report.words import counted, decimal, listed
from trainables.evaluation.metric_names import METRICS, metric_of
from trainables.evaluation.subgroups import FEWEST, Breakdown, Gap, Group, breakdown

FIGURES = ("auroc", "sensitivity", "specificity", "ece", "oe")
DRAWN = ("auroc", "sensitivity", "specificity")
MOST_ROWS = 12  # of a table that are not folded

Breakdowns = dict[str, Breakdown]  # by the name of each winner. All have the same groups


@section("subgroups", "Subgroups")
def subgroups(comparison: ModelComparison) -> Iterator[Block]:
    internal = {model.first_name: model.breakdown for model in comparison.models}
    columns = list(dict.fromkeys(group.column for group in _first(internal).groups))
    if columns:
        yield Verdict(" ".join(_in_words(comparison, internal)), f"Subgroups ({listed(columns)}).")
        yield from _objections(comparison)
        yield from _blocks(comparison, internal, "subgroups")
    for name in comparison.models[0].first.external:
        there = {one.first_name: breakdown(one.first.external[name], one.thresholds) for one in comparison.models}
        if _first(there).groups:
            yield Text(" ".join(_in_words(comparison, there)), f"On {name}.")
            yield Fold(f"The subgroups of {name}", list(_blocks(comparison, there, f"subgroups-of-{name}")))


def _blocks(comparison: ModelComparison, breakdowns: Breakdowns, name: str) -> Iterator[Block]:
    for column, count in _first(breakdowns).unscored.items():
        yield Text(f"The column {column} has too many values, so its {count:,} rarest are left out.")
    yield _gaps(comparison, breakdowns, f"{name}-gaps")
    note = "With 95% intervals by patient. A group with a remark in the table below is not drawn."
    yield Plots(name, list(_forests(comparison, breakdowns)), "Each group", note)
    yield _figures(comparison, breakdowns, name)
    if len(comparison.scored_classes) > 1:
        yield _each_class(comparison, breakdowns, f"{name}-classes")
    if len(comparison.scored_classes) > 2 or comparison.multilabel:
        for place, column in enumerate(dict.fromkeys(group.column for group in _first(breakdowns).groups), 1):
            table = _within(comparison, breakdowns, column, f"{name}-auroc-{place}")
            yield folded_if(column != "view", table.title, table)


def _objections(comparison: ModelComparison) -> Iterator[Objection]:
    """The largest gap in a metric that needs no further explaining."""
    for gap in [gap for gap in leader(comparison).breakdown.gaps if metric_of(gap.metric).name in DRAWN][:1]:
        yield Objection(f"where {gap.column} is {gap.value}, its {_gap_in_words(comparison, gap)}")


def _first(breakdowns: Breakdowns) -> Breakdown:
    return next(iter(breakdowns.values()))


def _in_words(comparison: ModelComparison, breakdowns: Breakdowns) -> Iterator[str]:
    first = _first(breakdowns)
    if not first.comparisons:
        yield "The groups are too small to be compared."
        return
    uneven = [model for model, own in breakdowns.items() if own.gaps]
    for model in uneven[:2]:
        gap, *others = breakdowns[model].gaps
        more = f" It has {counted(len(others), 'more gap')}." if others else ""
        yield f"Where {gap.column} is {gap.value}, {model}’s {_gap_in_words(comparison, gap)}.{more}"
        missing = [one for one in breakdowns[model].gaps if one.metric.startswith("sensitivity")]
        if missing and missing[0] is not gap:
            yield f"Where {missing[0].column} is {missing[0].value}, its {_gap_in_words(comparison, missing[0])}."
    if uneven[2:]:
        yield f"There are gaps for {listed(uneven[2:])} too."
    if not uneven:
        yield f"No gap survives the correction for {counted(first.comparisons, 'comparison')}."
    small = sum(group.too_small for group in first.groups)
    if small:
        yield f"{counted(small, 'group')} {'is' if small == 1 else 'are'} too small to judge."


def _gap_in_words(comparison: ModelComparison, gap: Gap) -> str:
    return f"{_metric_in_words(comparison, gap)} is {decimal(gap.own)}, against {decimal(gap.others)} in the rest"


def _metric_in_words(comparison: ModelComparison, gap: Gap) -> str:
    label, (_, _, number) = metric_of(gap.metric).label, gap.metric.partition("/")
    if not number:
        return f"mean {label}"
    return f"{label} for {comparison.classes[int(number)]}" if len(comparison.scored_classes) > 1 else label


def _gaps(comparison: ModelComparison, breakdowns: Breakdowns, name: str) -> Table:
    rows = [
        [model, _name(gap), _metric_in_words(comparison, gap), gap.own, gap.others, cell_of(gap.difference), gap.p]
        for model, own in breakdowns.items()
        for gap in own.gaps
    ]
    header = ["model", "group", "metric", "in the group", "in the others", "difference", "corrected p"]
    note = (
        "The largest come first. The others are the images of all the other groups of that column, however small, "
        "but for those whose value is unknown. These gaps survive Holm’s correction for a "
        f"model’s {_first(breakdowns).comparisons:,} comparisons. The intervals are not corrected."
    )
    return Table(name, header, rows, "Gaps that are more than chance", note, unfolded=MOST_ROWS)


def _forests(comparison: ModelComparison, breakdowns: Breakdowns) -> Iterator[Plot]:
    judged = {model: [one for one in own.groups if not _remark(comparison, one)] for model, own in breakdowns.items()}
    first = next(iter(judged.values()))
    for metric, label in comparison.labels(DRAWN).items():
        if any(metric in group.estimates for group in first):
            series = {model: [group.estimates.get(metric) for group in groups] for model, groups in judged.items()}
            yield forest(label[0].upper() + label[1:], label, list(map(_name, first)), series)


def _figures(comparison: ModelComparison, breakdowns: Breakdowns, name: str) -> Table:
    """With one class to find, the images that have it are counted too."""
    counted_classes = comparison.scored_classes if len(comparison.scored_classes) == 1 else {}
    rows, labels = [], comparison.labels(FIGURES)
    for model, own in breakdowns.items():
        for group in own.groups:
            counts = [group.images, group.patients, *(int(group.positives[number]) for number in counted_classes)]
            rows.append([model, _name(group), *counts, *_cells(group, labels), _remark(comparison, group)])
    header = ["model", "group", "images", "patients", *("positives" for _ in counted_classes)]
    header += [*labels.values(), "remark"]
    means = "".join(_means(comparison, _first(breakdowns).groups))
    note = (
        f"{means}All groups share the thresholds. {comparison.thresholds_note} A group is too small unless {FEWEST} "
        f"of its patients have a {comparison.kind} and {FEWEST} have not. The ECE is larger in a smaller group."
    )
    unfolded = max(MOST_ROWS, len(_first(breakdowns).groups))
    return Table(name, header, rows, "Each model within each subgroup", note, unfolded=unfolded)


def _remark(comparison: ModelComparison, group: Group) -> str | None:
    if group.too_small:
        return "too small"
    if group.is_comparable or len(comparison.models[0].table.ranked) == 1:
        return None
    return f"only {listed([comparison.classes[number] for number in group.judged], 3)}"


def _means(comparison: ModelComparison, groups: list[Group]) -> Iterator[str]:
    """What the means leave out, in each column."""
    if len(comparison.models[0].table.ranked) > 1:
        yield f"A mean is over each {comparison.kind} of which the groups of a column have enough patients. "
        for column, shared in {group.column: group.shared for group in groups}.items():
            left_out = [name for number, name in comparison.scored_classes.items() if number not in shared]
            yield f"For {column}, that leaves out {listed(left_out)}. " if shared and left_out else ""


def _within(comparison: ModelComparison, breakdowns: Breakdowns, column: str, name: str) -> Table:
    rows: list[list[object]] = []
    for (number, class_name), (model, own) in product(comparison.scored_classes.items(), breakdowns.items()):
        groups, metric = [group for group in own.groups if group.column == column], f"auroc/{number}"
        areas = [cell_of(one.estimates.get(metric)) if number in one.judged else None for one in groups]
        rows.append([class_name, model, *areas])
    header = [comparison.kind, "model", *(_name(one) for one in _first(breakdowns).groups if one.column == column)]
    note = f"A cell is empty unless {FEWEST} of the group’s patients have the {comparison.kind} and {FEWEST} have not."
    title = f"AUROC of each {comparison.kind} within the groups by {column}"
    return Table(name, header, rows, title, note, unfolded=2 * MOST_ROWS)


def _each_class(comparison: ModelComparison, breakdowns: Breakdowns, name: str) -> Table:
    rows = []
    for model, own in breakdowns.items():
        for group, (number, class_name) in product(own.groups, comparison.scored_classes.items()):
            cells = _cells(group, [f"{metric}/{number}" for metric in FIGURES])
            remark = None if number in group.judged else "too small"
            rows.append([model, _name(group), class_name, int(group.positives[number]), *cells, remark])
    header = ["model", "group", comparison.kind, "positives", *(METRICS[name].label for name in FIGURES), "remark"]
    return Table(name, header, rows, f"Each {comparison.kind} in each group", on_page=False)


def _cells(group: Group, metrics: Iterable[str]) -> list[object]:
    return [cell_of(group.estimates.get(metric)) for metric in metrics]


def _name(group: Group | Gap) -> str:
    return f"{group.column}: {group.value}"
