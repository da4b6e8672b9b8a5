"""What to do about an alarm: where to go back to, and what to change. Imports no torch."""

from typing import NamedTuple

from trainables.settings import Training
from trainables.training.divergence import Alarm
from trainables.training.progress import Anchor, Progress, Restart, best_epoch

ANCHORS = 3  # healthy checkpoints that are kept to go back to
TRAIL = 60  # steps whose gaps a restart keeps, for the report
RETURN = 200  # steps past the last alarm within which another is the same trouble


class Pace(NamedTuple):
    """In steps."""

    spacing: int  # between two anchors, at least
    margin: int  # before an alarm's onset that are not trusted, since a divergence begins before it shows


PACE = Pace(spacing=50, margin=20)


def wants_anchor(progress: Progress, pace: Pace) -> bool:
    """Anchors lie a tenth of the run apart: a rollback redoes a small share, and a long run writes few of them."""
    last = progress.anchors[-1].step if progress.anchors else 0
    return progress.watch.calm_at == progress.step and progress.step - last >= max(pace.spacing, progress.step // 10)


def add_anchor(progress: Progress) -> None:
    progress.anchors = [*progress.anchors, Anchor(progress.step, progress.work)][-ANCHORS:]


def targets(progress: Progress, alarm: Alarm, pace: Pace) -> list[Anchor]:
    """Where to go back to, by preference; failing these, to the start. Trouble that returns sends it further back."""
    anchors = _before_trouble(progress, alarm, pace)
    last = progress.restarts[-1] if progress.restarts else None
    if last and alarm.onset < last.step + RETURN:
        return [anchor for anchor in anchors if anchor.step < last.back_to]
    return anchors


def next_restart(settings: Training, progress: Progress, alarm: Alarm, back_to: int) -> Restart | None:
    """A restart with the ladder's next remedy that changes anything, or None if there is none."""
    first = progress.restarts[-1].rung + 1 if progress.restarts else 0
    for position, remedy in enumerate(settings.guard.ladder[first:], first):
        wanted = settings.remedied(remedy) | remedy.scaled(settings)
        changes = {key: (settings.at(key), new) for key, new in wanted.items() if new != settings.at(key)}
        fresh_chains = remedy.fresh_chains and settings.generative
        if changes or fresh_chains:
            since = progress.work - (progress.restarts[-1].work if progress.restarts else 0)  # the last rollback
            gaps = [float(f"{gap:.3g}") for gap in progress.watch.gaps[-min(TRAIL, since) :]]
            return Restart(
                alarm.kind, alarm.seen, alarm.step, back_to, position, changes, fresh_chains, progress.work, gaps
            )
    return None


def give_up(progress: Progress, alarm: Alarm, pace: Pace) -> None:
    """Ends the run, keeping its healthy epochs. Stalled ones stay too, marked: their classifier is still of use."""
    if alarm.kind == "runaway":
        healthy = alarm.onset - pace.margin
        best = best_epoch(epoch for epoch in progress.epochs if epoch.step <= healthy)
        if best and best.checkpoint not in progress.needed():  # a later one had displaced it
            healthy = next((anchor.step for anchor in _before_trouble(progress, alarm, pace)), 0)
        progress.undo_after(healthy)
    else:
        for epoch in progress.epochs:
            epoch.stalled |= epoch.step > alarm.onset
    progress.outcome = "diverged"
    progress.reason = f"{alarm.kind} at step {alarm.step} ({alarm.seen}), with no remedy left"


def _before_trouble(progress: Progress, alarm: Alarm, pace: Pace) -> list[Anchor]:
    """The anchors from before the trouble began, newest first."""
    return [anchor for anchor in reversed(progress.anchors) if anchor.step <= alarm.onset - pace.margin]
