"""How each winner was chosen: the finalists, any overruling, each change to the sweep, and the use of the test set."""

from collections.abc import Iterator
from datetime import UTC, datetime
from statistics import stdev

from orchestrator.records.trial import Trial
from orchestrator.report.blocks import Block, Caution, Items, Table, Text, section
from orchestrator.report.results import Results
from orchestrator.report.settings import objective_of
from orchestrator.report.words import counted, listed
from orchestrator.search import ranking
from orchestrator.search.advice import verdicts
from search_spaces.changes import spelt

MOST_NAMED = 30  # trials in one sentence


@section("choice", "How the winners were chosen")
def choice(results: Results) -> Iterator[Block]:
    record = results.record
    yield Items([*(_rule(results, winner) for winner in results.winners.values()), *verdicts(record, results.trials)])
    by_hand = [winner.id for winner in results.winners.values() if record.chosen.get(winner.model) == winner.id]
    yield Caution(f"{listed(by_hand)} won by a person’s choice, and not by the objective." if by_hand else "")
    yield from _use_of_the_test_set(results)
    yield _finalists(results)
    yield _changes(results)


def _rule(results: Results, winner: Trial) -> str:
    trials = counted(sum(trial.model == winner.model and trial.searched for trial in results.trials), "trial")
    objective = objective_of(results.record.sweep.models[winner.model])
    verb = "won" if results.record.state == "finished" else "leads"
    return f"{winner.model}: {winner.id} {verb}, of {trials}. The objective is {objective}."


def _use_of_the_test_set(results: Results) -> Iterator[Block]:
    met = ranking.met_test_set(results.trials)
    reported = {trial.id for winner in results.winners.values() for trial in results.trainings_of(winner)}
    former = [trial.id for trial in met if trial.id not in reported]
    count = f"{counted(len(met), 'trained model')} {'has' if len(met) == 1 else 'have'} met the test set."
    reads = results.record.baseline_runs + sum(trial.tests for trial in met)
    jobs = f"{reads} of this sweep’s jobs have read the test data, the baselines’ among them."
    yield Text(f"{count} {jobs}" if met else "No model has met the test set yet.")
    if former:
        yield Text(f"Tested earlier, and no longer reported: {listed(former, MOST_NAMED)}.")
        yield Caution(
            f"{count} {len(former)} of them lost their place afterwards. "
            "If their test figures guided that, the figures here are flattered."
        )


def _finalists(results: Results) -> Table:
    rows = []
    for model, winner in results.winners.items():
        finalists = ranking.finalists(results.record, model, results.trials)
        for finalist in finalists if len(finalists) > 1 else ():
            scores = finalist.scores
            spread = stdev(scores) if len(scores) > 1 else None
            remarks = ["winner"] if finalist.trial is winner else []
            if finalist.shortfalls:
                remarks.append(f"ranked by its mean metrics’ worst shortfall, {max(finalist.shortfalls):.3f}")
            if finalist.flawed:
                remarks.append(f"{finalist.flawed} diverged, stalled or missed a requirement")
            rows.append([finalist.trial.id, scores[0], len(scores), finalist.mean, spread, "; ".join(remarks)])
    header = ["trial", "in the search", "trainings", "mean", "standard deviation", "remark"]
    note = "The objective, on validation data."
    if any(model.pareto for model in results.record.sweep.models.values()):
        note += " Of a list of metrics it is the signed sum."
    return Table("finalists", header, rows, "The finalists", note)


def _changes(results: Results) -> Table:
    rows = [
        [
            f"{datetime.fromtimestamp(change.time, UTC):%Y-%m-%d %H:%M} UTC",
            change.user,
            "; ".join(spelt(change.keys)),
            sum(trial.searched and trial.revision <= number for trial in results.trials),
            listed(list(change.winners.values())),
        ]
        for number, change in enumerate(results.record.changes)
    ]
    header = ["time", "by", "change", "trials before it", "winners before it"]
    return Table("changes", header, rows, "Changes of course")
