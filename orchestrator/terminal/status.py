"""A sweep's status in words and tables: what `status` prints, and the closing lines of `run`."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from orchestrator.terminal.console import command, results, tell
from orchestrator.terminal.tables import headline_table, leaders, trials_table, winners_table
from search_spaces.changes import spelt
from trainables.errors import some
from trainables.evaluation.metric_names import OOD_AUROC, UNSTEERED_AUROC
from trainables.settings.seen import seen_notes


def print_status(summary: Mapping[str, Any], store: str) -> None:
    if summary["trials"]:
        results.print(trials_table(summary, summary["trials"], with_settings=True))
    for trial in summary["trials"]:
        for line in filter(None, (*trial["restart_log"], trial["reason"])):
            tell(f"{trial['id']}: {line}")
    for change in summary["changes"]:
        tell(_change_line(change))
    print_outcome(summary, store)
    if summary["reason"]:
        tell(summary["reason"])


def print_outcome(summary: Mapping[str, Any], store: str) -> None:
    """The winners side by side, the report's headline, the advice, and what to type next."""
    if leaders(summary):
        _print_figures(summary)
    for line in summary["answer"]:
        tell(line)
    for line in _fallbacks(summary["trials"]):
        results.print(line, style="yellow", soft_wrap=True)
    for line in summary["findings"]:
        if line in summary["warnings"]:
            results.print(f"Warning: {line}", style="yellow", soft_wrap=True)
        elif leaders(summary) or summary["state"] != "failed":  # otherwise the advice is its reason
            tell(line)
    tell(f"The sweep {summary['name']} is {summary['state']}. {progress_line(summary)}")
    for line in _next_steps(summary, store):
        tell(line)


def progress_line(summary: Mapping[str, Any]) -> str:
    """As in `3 of 12 trials done, 2 running. 4 min spent, about 12 min left.`"""
    if summary["planned"] is None:
        return "It is reading its data."
    states = Counter(trial["state"] for trial in summary["trials"])
    counts = [f"{summary['done']} of {summary['planned']} trials done"]
    counts += [f"{states[state]} {state}" for state in ("running", "pruned", "diverged", "failed") if states[state]]
    crashes = sum(trial["crashes"] for trial in summary["trials"])
    if crashes:
        counts.append(f"{crashes} crash{'' if crashes == 1 else 'es'}")
    times = []
    if summary.get("seconds"):
        times.append(f"{duration(summary['seconds'])} spent")
    gpu_hours = sum(trial["gpu_hours"] for trial in summary["trials"])
    if gpu_hours:
        times.append(f"{gpu_hours:.2f} GPU hours")
    if summary["seconds_left"]:
        times.append(f"about {duration(summary['seconds_left'])} left")
    sentences = filter(None, map(", ".join, (counts, times)))
    return " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


def _fallbacks(trials: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each speed-up that was given up, once, with the trials that it concerns."""
    concerned = defaultdict(list)
    for trial in trials:
        for sentence in trial["fallbacks"]:
            concerned[sentence].append(trial["id"])
    return [f"{some(ids)}: {sentence}" for sentence, ids in concerned.items()]


def _change_line(change: Mapping[str, Any]) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(change["time"]))
    return (
        f"Changed on {when}{' by ' + change['user'] if change['user'] else ''}: {some(spelt(change['keys']), 8, '; ')}."
    )


def _print_figures(summary: Mapping[str, Any]) -> None:
    trials, headline = summary["trials"], summary["headline"]
    winners = [trial for trial in trials if trial["id"] in leaders(summary).values()]
    averaged = any(len(row["trials"]) > 1 for row in headline)
    splits = ("val",) if headline and not averaged else ("test", "val")  # the headline has the same test figures
    title = "best so far" if summary["state"] != "finished" else "each winner alone" if averaged else "winners"
    results.print()
    results.print(winners_table(title, winners, splits))
    results.print()
    if headline:
        results.print(headline_table(headline))
        results.print()
    elif any(trial["kind"] == "repeat" for trial in trials):
        results.print("These are each winner's own metrics. The report gives the mean over it and its repeats.")
    if any(f"test/{UNSTEERED_AUROC}" in trial["metrics"] for trial in winners):
        sets = ", ".join(summary["unsteered_ood"])
        results.print(f"test/{UNSTEERED_AUROC} is over the OOD sets that did not steer the search: {sets}.")
        if "test" in splits:
            results.print(f"test/{OOD_AUROC} is over all OOD sets.")
    for note in seen_notes({trial["model"]: trial.get("seen_ood", ()) for trial in winners}):
        tell(note)


def _next_steps(summary: Mapping[str, Any], store: str) -> Iterator[str]:
    name = summary["name"]
    if summary["state"] in ("stopped", "lost"):
        yield f"`{command('resume', name, store=store)}` goes on from here."
    if summary["best"]:
        model = _leading_model(summary)
        pull = command("pull", name, "--model", model, "--to", "best", store=store)
        own_code = any(trial.get("own_code") for trial in summary["trials"] if trial["model"] == model)
        yield "Next:"
        yield f"  {command('report', name, store=store)}"
        yield f"  {command('ui', store=store)}"
        yield f"  {pull} && jemsweep evaluate best{' --allow-code' if own_code else ''}"


def _leading_model(summary: Mapping[str, Any]) -> str:
    """The one that the report's answer is about. With no report, that whose winner has the highest objective."""
    if summary["leader"] in summary["best"]:
        return summary["leader"]
    winners = [trial for trial in summary["trials"] if trial["id"] in summary["best"].values()]
    return max(winners, key=itemgetter("objective"))["model"]
