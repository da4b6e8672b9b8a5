"""What the first screen says of the sweep itself: whether it has an answer yet, and what that answer lacks."""

from collections.abc import Iterator

from orchestrator.report.blocks import AlarmText, Block, Caution, Table, Verdict, section
from orchestrator.report.results import Results
from orchestrator.report.words import listed
from orchestrator.search.summary import shown_metrics
from trainables.evaluation.metric_names import HEADLINE

UNTESTED = "There is no answer yet: a model meets the test data only when its search has ended."


@section("state", "")
def state(results: Results) -> Iterator[Block]:
    yield AlarmText(" ".join(results.damage), "Some results are missing.")
    if results.comparison.models:
        yield from map(Caution, _cautions(results))
    else:
        yield Verdict("" if results.damage else UNTESTED)
        yield _best_so_far(results)


def _best_so_far(results: Results) -> Table:
    split = "test" if results.record.state == "finished" else "val"
    shown = {trial.id: shown_metrics(results.record, trial, winner=True) for trial in results.winners.values()}
    names = [f"{split}/{name}" for name in HEADLINE if any(f"{split}/{name}" in own for own in shown.values())]
    rows = [[trial, *map(own.get, names)] for trial, own in shown.items()]
    return Table("headline", ["best so far", *names], rows, "Each model’s best trial so far")


def _cautions(results: Results) -> Iterator[str]:
    trainings = {model.name: len(model.runs) for model in results.comparison.models}
    single = [name for name, count in trainings.items() if count == 1]
    if single:
        yield f"With one training of {listed(single)}, the intervals leave out the seed’s luck. Set search.repeats."
    pairs = [name for name, count in trainings.items() if count == 2]
    if pairs:
        yield f"Two trainings of {listed(pairs)} say little about the seed’s luck, so the intervals are wide."
    waiting = [name for name in results.record.sweep.models if name not in trainings]
    if waiting:
        yield f"No test estimates for {listed(waiting)}."
