"""The one training loop: epochs, evaluation, checkpoints and rollbacks, for every method.

    for event in Trainer(Jem(epochs=3), data).run():
        print(event)

A step's randomness and its batch are functions of the seed and the step's number. So a checkpoint needs no generator
state, and a run that is resumed or rolled back draws exactly what it would have drawn.

Several workers each run this same loop on their rows of every batch. The first validates, reads the clock and keeps the
checkpoints. The others take what it finds, so that all decide alike.
"""

import gc
import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import islice

import torch

from trainables.data.batches import Batch, scaled
from trainables.data.dataset import TrainingData
from trainables.errors import InputError
from trainables.evaluation.evaluate import evaluate
from trainables.evaluation.fitted import fit, needs_fitting
from trainables.evaluation.forward import predict
from trainables.evaluation.objective import Objective, score
from trainables.evaluation.review import Review
from trainables.methods.base import Method, State
from trainables.methods.building import as_features, encoded, new_network, with_architecture
from trainables.methods.randomness import seeded
from trainables.methods.registry import method_of
from trainables.methods.team import Team
from trainables.networks.backbones.encoder import Encoder
from trainables.seeds import derive
from trainables.settings import Training
from trainables.training import recovery
from trainables.training.checkpointer import Checkpointer, TemporaryCheckpointer
from trainables.training.distributed import collected, dealt, of_all
from trainables.training.divergence import Alarm, DivergenceMonitor
from trainables.training.fast_path import FastPath, speed_up
from trainables.training.feed import Feed
from trainables.training.first_weights import give_first_weights
from trainables.training.progress import Epoch, Progress, Restart, best_epoch, changes_of
from trainables.training.requirements import Requirements, unmet
from trainables.training.schedule import learning_rate

STRETCH = 10  # steps between two looks at the signals, each of which waits for the device
SAVING_SHARE = 0.05  # of the time, at most, for checkpoints by the clock
SETTLE_IMAGES = 50_000  # at most, in a method's pass before an evaluation
TRIED_IMAGES = 64  # that are validated once at the start, to see that this fits beside the fast path


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Trainer:
    """Trains one model, and rolls it back with a remedy when it diverges."""

    def __init__(
        self,
        settings: Training,
        data: TrainingData,
        *,
        seed: int = 0,
        objective: Objective | None = None,
        require: Requirements | None = None,
        device: torch.device | None = None,
        checkpointer: Checkpointer | None = None,
        checkpoint: tuple[State, Progress] | None = None,
        save_every: float = 600.0,
        first_weights: State | None = None,
        keep_features: bool = True,
        team: Team | None = None,
    ) -> None:
        """`first_weights` are those that `init` names, or the pretrained ones, if the settings ask for any.

        In a `team`, only the first worker needs a checkpointer and the checkpoint.
        """
        if settings.starts_trained and not first_weights:
            raise ValueError("These settings need first_weights, from `pretrained_weights` or `init_weights`.")
        self.team = team or Team()
        self.first_weights = first_weights or {}
        self.proposed = with_architecture(settings, self.first_weights)
        self.data = data
        self.seed = seed
        self.objective = objective or {"val/auroc": 1.0}
        self.require = require or {}
        self.keep_features = keep_features
        self.device = device or default_device()
        self.checkpointer = checkpointer or TemporaryCheckpointer()
        self.save_every = save_every
        self.batch_size = min(settings.batch_size, len(data.train))
        self.epoch_steps = settings.steps(len(data.train))
        self._check_workers()
        state, self.progress = self._shared(checkpoint)
        self.train = data.train  # what the method trains on: under a frozen backbone, features
        unlabelled = data.unlabelled if settings.uses_unlabelled else None
        self.encoder = self._frozen_backbone()
        if self.encoder:
            self.scaling, self.train = encoded(self.proposed, self.encoder, data.train, state)
            unlabelled = unlabelled and as_features(unlabelled, self.encoder, self.scaling)
        self.feed = Feed(self.train, unlabelled, seed, self.device)
        self.fast_path = FastPath()
        self.method = self._build(state)
        self.saved = self.progress.work
        self.save_due = time.monotonic() + save_every
        self._batches: Iterator[Batch] | None = None  # what is left of the current epoch
        if not self.progress.work:
            self._show_samples()

    @property
    def settings(self) -> Training:
        """As they stand after the restarts so far."""
        return self.proposed.changed(changes_of(self.progress.restarts))

    @property
    def best(self) -> Epoch | None:
        return best_epoch(self.progress.epochs)

    def run(self, interrupted: Callable[[], bool] = lambda: False) -> Iterator[Epoch | Restart]:
        """Trains until there is an outcome, or until `interrupted`."""
        while self.goes_on(interrupted):
            event = self.advance()
            if event:
                yield event
        self.save()

    def goes_on(self, interrupted: Callable[[], bool]) -> bool:
        return not self.progress.outcome and not self.team.agreed(interrupted())

    def advance(self) -> Epoch | Restart | None:
        """A few steps, and whatever falls due after them. What it returns is already in a checkpoint."""
        progress, started = self.progress, time.monotonic()
        self._batches = self._batches or self.batches()
        ending: Epoch | Alarm | None = self.stretch(islice(self._batches, STRETCH))
        if not ending and progress.step % self.epoch_steps == 0:
            ending = self._evaluate()
        event = self._rescue(ending) if isinstance(ending, Alarm) else ending
        if ending:
            self._batches = None
        healthy = self.proposed.guard.enabled and not isinstance(ending, Alarm) and not progress.outcome
        anchored = healthy and recovery.wants_anchor(progress)
        if anchored:
            recovery.add_anchor(progress)
        progress.seconds += time.monotonic() - started
        if ending or anchored or self.team.agreed(time.monotonic() >= self.save_due):
            self.save()
        return event

    def save(self) -> None:
        if self.progress.work != self.saved:
            started = time.monotonic()
            state = collected(self.team, self.method.state())
            if self.team.first:
                self.checkpointer.save(state, self.progress)
            self.saved = self.progress.work
            now = time.monotonic()
            self.save_due = now + max(self.save_every, (now - started) / SAVING_SHARE)

    def batches(self) -> Iterator[Batch]:
        """What is left of the current epoch."""
        return self.feed.batches(self.method, self.progress.step)

    def stretch(self, batches: Iterator[Batch]) -> Alarm | None:
        """A few steps with no wait on the device, then one look at their signals."""
        progress, settings = self.progress, self.method.settings
        signals = []
        for step, (images, labels) in enumerate(batches, progress.step + 1):
            with seeded(self.device, derive(self.seed, "step", step)):
                self.method.step(images, labels, learning_rate(settings, step, self.epoch_steps))
            signals.append(self.method.signals)
        progress.work += len(signals)
        for values in self.team.agreed(torch.stack(signals).tolist()):
            progress.step += 1
            row = dict(zip(self.method.signal_names, values, strict=True))
            alarm = progress.watch.see(progress.step, row, self.method.sampler_health(row))
            if alarm and settings.guard.enabled:
                return alarm
            progress.sums = {name: progress.sums.get(name, 0.0) + value for name, value in row.items()}
        return None

    def _evaluate(self) -> Epoch | Alarm:
        progress, settings = self.progress, self.proposed
        metrics, review = self.team.agreed(self._validate() if self.team.first else ({}, None))
        if "val/loss" not in metrics and settings.guard.enabled:
            return progress.watch.runaway(progress.step, "the predictions are not finite")
        metrics |= self._training_metrics()
        epoch = Epoch(
            number=progress.step // self.epoch_steps,
            step=progress.step,
            checkpoint=progress.work,
            time=time.time(),
            metrics=metrics,
            score=score(self.objective, metrics),
            stalled=progress.watch.lost(STRETCH),
            unmet=unmet(self.require, metrics),
        )
        progress.epochs.append(epoch)
        progress.sums = {}
        progress.review = review or progress.review
        if epoch.number >= settings.epochs or self._has_stopped_improving(epoch):
            progress.outcome = "finished"
        self._show_samples()
        return epoch

    def _validate(self) -> tuple[dict[str, float], Review | None]:
        self.method.settle(self.training_images())
        settings, model, data = self.proposed, self.method.model, self.data
        needed = needs_fitting([*self.objective, *self.require])
        fitted = fit(settings, model, data, self.keep_features) if needed else None
        evaluation = evaluate(settings, model, data.classes, data.val, "val", fitted)
        if "val/loss" not in evaluation.metrics:
            return evaluation.metrics, None
        return evaluation.metrics, Review.fit(evaluation.predictions.familiar.scores, self.method.own_score)

    def _has_stopped_improving(self, epoch: Epoch) -> bool:
        patience, best = self.proposed.patience, self.best
        return bool(patience and best and epoch.number - best.number >= patience)

    def _training_metrics(self) -> dict[str, float]:
        """The epoch's mean signals, under the names that users see."""
        means = {name: total / self.epoch_steps for name, total in self.progress.sums.items()}
        metrics = {"train/loss": means["cross_entropy"]}
        health = self.method.sampler_health(means)
        if health:
            metrics |= health.metrics
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    def training_images(self) -> Iterator[torch.Tensor]:
        chosen = self.train.some(SETTLE_IMAGES)
        for start in range(0, len(chosen), self.batch_size):
            yield scaled(chosen.take(slice(start, start + self.batch_size)), self.device)

    def _show_samples(self) -> None:
        samples = self.method.samples()
        if samples is not None and self.team.first:
            self.checkpointer.show(len(self.progress.epochs), samples)

    def _rescue(self, alarm: Alarm) -> Restart | None:
        """Goes back to before the trouble and applies the next remedy, or ends the run if none is left."""
        progress = self.progress
        stored = (self.checkpointer.load(anchor.checkpoint) for anchor in recovery.targets(progress, alarm))
        state, then = self._shared(next(filter(None, stored), None) if self.team.first else None)
        restart = recovery.next_restart(self.settings, progress, alarm, then.step)
        if restart is None:
            recovery.give_up(progress, alarm)
            return None
        progress.restarts.append(restart)
        progress.undo_after(then.step)
        progress.step, progress.watch, progress.sums = then.step, then.watch, then.sums
        del self.method
        gc.collect()  # frees the device's memory for its successor
        self.method = self._build(state)
        if restart.fresh_chains:
            with seeded(self.device, derive(self.seed, "chains", progress.work)):
                self.method.forget_samples()
        return restart

    def _build(self, state: State | None) -> Method:
        settings, train = self.settings, self.train
        kind = method_of(settings)
        with seeded(self.device, derive(self.seed, "weights")):
            net = new_network(settings, train.shape, self.data.task)
            if self.encoder:
                net.encoder, net.scaling = self.encoder, deepcopy(self.scaling)
            if state is None:
                give_first_weights(net, settings, train, self.first_weights)
            method = kind(settings, net.place(self.device), train)
            if self.feed.unlabelled:
                method.add_unlabelled(self.feed.unlabelled)
        if self.team.size > 1:
            method.join(self.team)
        if settings.fast:
            # Before the state is loaded: a trained model's chains are chaotic, and would magnify rounding.
            validate = partial(predict, settings, method.model, self.data.val.images.some(TRIED_IMAGES))
            with self.team.apart():
                own_path = speed_up(method, *self.feed.any_batch(method), len(train), validate)
            self.fast_path = FastPath.of_team(of_all(self.team, own_path))
        if state is not None:
            method.load(state)
        return method

    def _shared(self, checkpoint: tuple[State, Progress] | None) -> tuple[State | None, Progress]:
        """This worker's part of the first worker's checkpoint, or the start if that has none."""
        start = Progress(watch=DivergenceMonitor(self.proposed.guard.patience, self.proposed.warmup))
        state, progress = checkpoint or (None, start)
        return dealt(self.team, state), self.team.agreed(progress)

    def _check_workers(self) -> None:
        settings, workers = self.proposed, self.team.size
        if workers > 1 and self.batch_size < settings.batch_size:
            raise InputError(
                f"{workers} workers cannot share a batch of {settings.batch_size}, since there are only "
                f"{self.batch_size} training images. Lower batch_size."
            )
        try:
            settings.check_workers(workers)
        except ValueError as error:
            raise InputError(f"{error}.") from None

    def _frozen_backbone(self) -> Encoder | None:
        """With the features of every validation set in the cache, so that no epoch computes them again."""
        network, val = self.proposed.network, self.data.val
        if not network.head_only:
            return None
        encoder = Encoder(network, self.first_weights, self.device)
        for images in (val.images, *val.ood.values(), *val.shifted.values()):
            encoder.for_head(images.pixels)
        return encoder
