"""The one training loop: epochs, evaluation, checkpoints and rollbacks, for every method.

    for event in Trainer(Jem(epochs=3), data).run():
        print(event)

A step's randomness and its batch are functions of the seed and the step's number. So a checkpoint needs no generator
state, and a run that is resumed or rolled back draws exactly what it would have drawn.
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice

import torch

from trainables import guard
from trainables.data.dataset import TrainingData
from trainables.data.feed import Batch, Feed, epoch_order, scaled
from trainables.evaluation import evaluate
from trainables.graphs import Graphs, adopt_if_equal
from trainables.methods import Method, method_of
from trainables.methods.base import State
from trainables.networks.pretrained import load_pretrained
from trainables.objective import Objective, score
from trainables.progress import Epoch, Progress, Restart, best_epoch, changes_of
from trainables.randomness import seeded
from trainables.seeds import derive
from trainables.settings import Training
from trainables.shelf import Shelf, TemporaryShelf
from trainables.watch import Alarm, Watch

STRETCH = 10  # steps between two looks at the signals, each of which waits for the device


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Trainer:
    def __init__(
        self,
        settings: Training,
        data: TrainingData,
        *,
        seed: int = 0,
        objective: Objective | None = None,
        device: torch.device | None = None,
        shelf: Shelf | None = None,
        checkpoint: tuple[State, Progress] | None = None,
    ) -> None:
        self.proposed = settings
        self.data = data
        self.seed = seed
        self.objective = objective or {"val/auroc": 1.0}
        self.device = device or default_device()
        self.shelf = shelf or TemporaryShelf()
        self.feed = Feed(data.train, self.device)
        self.batch_size = min(settings.batch_size, len(data.train))
        self.epoch_steps = len(data.train) // self.batch_size
        state, self.progress = checkpoint or (None, self._no_progress())
        self.saved = self.progress.work
        self.method = self._build(state)

    @property
    def settings(self) -> Training:
        """As they stand after the restarts so far."""
        return self.proposed.changed(changes_of(self.progress.restarts))

    @property
    def best(self) -> Epoch | None:
        return best_epoch(self.progress.epochs)

    def run(self, interrupted: Callable[[], bool] = lambda: False) -> Iterator[Epoch | Restart]:
        """Trains until there is an outcome, or until `interrupted`. What it yields is already in a checkpoint."""
        while not self.progress.outcome and not interrupted():
            ending = self._epoch(interrupted)
            event = self._rescue(ending) if isinstance(ending, Alarm) else ending
            self._save()
            if event:
                yield event

    def _epoch(self, interrupted: Callable[[], bool]) -> Epoch | Alarm | None:
        """What is left of the current epoch."""
        progress = self.progress
        finished, done = divmod(progress.step, self.epoch_steps)
        balanced = self.proposed.balance == "sampling"
        order = epoch_order(self.data.train.labels, self.batch_size, derive(self.seed, "order", finished), balanced)
        batches = self.feed.batches(order[done:])
        while True:
            if alarm := self._stretch(islice(batches, STRETCH)):
                return alarm
            if progress.step % self.epoch_steps == 0:
                return self._evaluate()
            if self.proposed.guard.enabled and guard.wants_anchor(progress):
                guard.add_anchor(progress)
                self._save()
            if interrupted():
                return None

    def _stretch(self, batches: Iterator[Batch]) -> Alarm | None:
        """A few steps with no wait on the device, then one look at their signals."""
        progress, settings = self.progress, self.method.settings
        signals = []
        for step, (images, labels) in enumerate(batches, progress.step + 1):
            with seeded(self.device, derive(self.seed, "step", step)):
                self.method.step(images, labels, settings.lr * min(1, step / max(1, settings.warmup)))
            signals.append(self.method.signals.clone())
        progress.work += len(signals)
        for values in torch.stack(signals).tolist():
            progress.step += 1
            row = dict(zip(self.method.signal_names, values, strict=True))
            if (alarm := progress.watch.see(progress.step, row)) and settings.guard.enabled:
                return alarm
            progress.sums = {name: progress.sums.get(name, 0.0) + value for name, value in row.items()}
        return None

    def _evaluate(self) -> Epoch | Alarm:
        progress, settings = self.progress, self.proposed
        metrics = evaluate(type(self.method), self.method.net, self.data.classes, self.data.val, "val").metrics
        if "val/loss" not in metrics and settings.guard.enabled:
            return progress.watch.runaway(progress.step, "the predictions are not finite")
        metrics |= _training_metrics({name: total / self.epoch_steps for name, total in progress.sums.items()})
        epoch = Epoch(
            number=progress.step // self.epoch_steps,
            step=progress.step,
            checkpoint=progress.work,
            time=time.time(),
            metrics=metrics,
            score=score(self.objective, metrics),
            stalled=progress.watch.lost(STRETCH),
        )
        progress.epochs.append(epoch)
        progress.sums = {}
        if epoch.number >= settings.epochs:
            progress.outcome = "finished"
        elif settings.guard.enabled and guard.wants_anchor(progress):
            guard.add_anchor(progress)
        return epoch

    def _rescue(self, alarm: Alarm) -> Restart | None:
        """Goes back to before the trouble and climbs the ladder, or ends the run if no rung is left."""
        progress = self.progress
        stored = (self.shelf.load(anchor.checkpoint) for anchor in guard.targets(progress, alarm))
        state, then = next(filter(None, stored), (None, self._no_progress()))
        restart = guard.next_restart(self.settings, progress, alarm, then.step)
        if restart is None:
            guard.give_up(progress, alarm)
            return None
        progress.restarts.append(restart)
        progress.undo_after(then.step)
        progress.step, progress.watch, progress.sums = then.step, then.watch, then.sums
        del self.method  # frees the device's memory for its successor
        self.method = self._build(state)
        if restart.fresh_chains:
            with seeded(self.device, derive(self.seed, "chains", progress.work)):
                self.method.forget_samples()
        return restart

    def _build(self, state: State | None) -> Method:
        settings, train = self.settings, self.data.train
        kind = method_of(settings)
        with seeded(self.device, derive(self.seed, "weights")):
            net = kind.network(settings, train.shape, len(self.data.classes))
            if state is None and settings.network.pretrained:
                load_pretrained(net, settings.network)
            elif state is None and settings.standardize:
                std, mean = torch.std_mean(scaled(train.sample(1024), torch.device("cpu")), dim=(0, 2, 3))
                net.normalize_by(mean, std.clamp(min=1e-3))
            method = kind(settings, net.place(self.device), train)
        if settings.fast and self.device.type == "cuda":
            # Before the state is loaded: a trained model's chains are chaotic, and would magnify rounding.
            batch = next(self.feed.batches(epoch_order(train.labels, self.batch_size, 0, False)[:1]))
            adopt_if_equal(method, Graphs(), *batch)
        if state is not None:
            method.load(state)
        return method

    def _no_progress(self) -> Progress:
        return Progress(watch=Watch(self.proposed.guard.patience, self.proposed.warmup))

    def _save(self) -> None:
        if self.progress.work != self.saved:
            self.shelf.save(self.method.state(), self.progress)
            self.saved = self.progress.work


def _training_metrics(means: dict[str, float]) -> dict[str, float]:
    """An epoch's mean signals under the names that users see."""
    metrics = {"train/loss": means["cross_entropy"]}
    if "separation" in means:
        metrics |= {
            "sampler/gap": means["logp_data"] - means["logp_samples"],
            "sampler/separation": means["separation"],
            "sampler/distance": means["distance"],
            "sampler/slope": means["sgld_grad_rms"],
        }
    return {name: value for name, value in metrics.items() if math.isfinite(value)}
