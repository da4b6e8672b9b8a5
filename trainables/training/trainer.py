"""The one training loop, for every method.

    for event in Trainer(Jem(epochs=3), data).run():
        print(event)

A step's randomness and its batch are functions of the seed and the step's number. So a checkpoint needs no generator
state, and a run that is resumed or rolled back draws exactly what it would have drawn.

Several workers each run this same loop on their rows of every batch.
"""

import gc
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import islice

import torch

from trainables.data.batches import Batch, scaled
from trainables.errors import InputError, some
from trainables.evaluation.forward import predict
from trainables.evaluation.measures import Subject
from trainables.evaluation.validation import in_training
from trainables.methods.base import Method, State
from trainables.methods.building import as_features, encoded, new_network
from trainables.methods.health import SAMPLER_SIGNALS
from trainables.methods.randomness import seeded
from trainables.methods.registry import method_of
from trainables.networks.backbones.encoder import Encoder
from trainables.seeds import derive
from trainables.settings.references import is_reference
from trainables.training.base import STRETCH, BaseTrainer, default_device  # noqa: F401
from trainables.training.distributed import of_all
from trainables.training.divergence import Alarm
from trainables.training.fast_path import FastPath, speed_up
from trainables.training.feed import Feed
from trainables.training.first_weights import give_first_weights
from trainables.training.progress import Epoch, Restart
from trainables.training.schedule import learning_rate

SETTLE_IMAGES = 50_000  # at most, in a method's pass before an evaluation
TRIED_IMAGES = 64  # that are validated once at the start, to see that this fits beside the fast path


class Trainer(BaseTrainer):
    """Takes a method's steps."""

    def _begin(self, state: State | None) -> None:
        settings, data = self.proposed, self.data
        self.epoch_steps = settings.steps(data.epoch_images)
        self.train = data.train  # what the method trains on: under a frozen backbone, features
        self.unlabelled = data.unlabelled if settings.uses_unlabelled else None
        self.encoder = self._frozen_backbone()
        if self.encoder:
            self.scaling, self.train = encoded(self.proposed, self.encoder, data.train, state)
            self.unlabelled = self.unlabelled and as_features(self.unlabelled, self.encoder, self.scaling)
        self.feed = Feed(self.train, self.epoch_steps, self.seed, self.device)
        self.method = self._build(state)
        self._batches: Iterator[Batch] | None = None  # what is left of the current epoch
        if not self.progress.work:
            self._show_samples()

    @property
    def batch_size(self) -> int:
        return min(self.proposed.batch_size, len(self.data.train))

    def subject(self) -> Subject:
        return in_training(self.proposed, self.method, self.data, self.sample_backbone)

    def state(self) -> State:
        return self.method.whole_state()

    def _train(self) -> Epoch | Alarm | None:
        self._batches = self._batches or self.batches()
        ending: Epoch | Alarm | None = self.stretch(islice(self._batches, STRETCH))
        if not ending and self.progress.step % self.epoch_steps == 0:
            if self.team.first:
                self.method.settle(self.training_images())
            ending = self._end_epoch(self.progress.step // self.epoch_steps, self._curves())
        if isinstance(ending, Epoch):
            self._show_samples()
        if ending:
            self._batches = None
        return ending

    def batches(self) -> Iterator[Batch]:
        """What is left of the current epoch."""
        return self.feed.batches(self.method, self.progress.step)

    def stretch(self, batches: Iterator[Batch]) -> Alarm | None:
        """A few steps with no wait on the device, then one look at their signals."""
        progress, settings = self.progress, self.method.settings
        names, signals = [], []
        for step, (images, labels) in enumerate(batches, progress.step + 1):
            with seeded(self.device, derive(self.seed, "step", step)):
                self.method.step(images, labels, learning_rate(settings, step, self.epoch_steps))
            names.append(self.method.signal_names)
            signals.append(self.method.signals)
        progress.work += len(signals)
        values = iter(self.team.agreed(torch.cat(signals).tolist()))
        for row in ({name: next(values) for name in own} for own in names):
            progress.step += 1
            alarm = progress.watch.see(progress.step, row, self.method.sampler_health(row))
            if alarm and settings.guard.enabled:
                return alarm
            progress.add_signals(row, (progress.step - 1) % self.epoch_steps)
        return None

    def _curves(self) -> dict[str, float]:
        """A sampler's signals stand as `sampler/…`. The loss is the cross-entropy, unless a signal has that name."""
        means = self.progress.mean_signals(self.epoch_steps)
        health = self.method.sampler_health(means)
        is_own = is_reference(self.proposed.method)
        means = {"loss": means["cross_entropy"] if is_own else means.pop("cross_entropy")} | means
        curves = {f"train/{name}": mean for name, mean in means.items() if not (health and name in SAMPLER_SIGNALS)}
        return curves | (health.metrics if health else {})

    def training_images(self) -> Iterator[torch.Tensor]:
        return (scaled(batch, self.device) for batch in self.train.some(SETTLE_IMAGES).in_batches(self.batch_size))

    def _show_samples(self) -> None:
        samples = self.method.samples()
        if samples is not None and self.team.first:
            self.checkpointer.show(len(self.progress.epochs), samples)

    def _go_back(self, state: State | None, restart: Restart) -> None:
        del self.method
        gc.collect()  # frees the device's memory for its successor
        self.method = self._build(state)
        if restart.fresh_chains:
            with seeded(self.device, derive(self.seed, "chains", self.progress.work)):
                self.method.forget_samples()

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
            if self.unlabelled:
                method.add_unlabelled(self.unlabelled)
        if self.team.size > 1:
            method.join(self.team)
        method.keep_own_state()
        if settings.fast:
            # Before the state is loaded: a trained model's chains are chaotic, and would magnify rounding.
            validate = partial(predict, settings, method.model, self.data.val.images.some(TRIED_IMAGES))
            with self.team.apart():
                own_path = speed_up(method, *self.feed.any_batch(method), len(train), validate)
            self.fast_path = FastPath.of_team(of_all(self.team, own_path))
        if state is not None:
            self._load(method, state)
        return method

    def _load(self, method: Method, state: State) -> None:
        """A method may make a module or an optimiser only as it trains: at its first step, or from some count on."""
        for _ in range(2):
            if method.lacking(state):
                with self.team.apart(), seeded(self.device, 0):
                    method.step(*self.feed.any_batch(method), 0.0)
            method.load(state)
            if not method.lacking(state):
                return
        raise InputError(
            f"The checkpoint holds {some(method.lacking(state))}, which a step of the method does not make again. "
            "Make it in __init__."
        )

    def _check_workers(self) -> None:
        settings, workers = self.proposed, self.team.size
        if workers > 1 and self.batch_size < settings.batch_size:
            raise InputError(
                f"{workers} workers cannot share a batch of {settings.batch_size}, since there are only "
                f"{self.batch_size} training images. Lower batch_size."
            )
        super()._check_workers()

    def _frozen_backbone(self) -> Encoder | None:
        """With the features of every validation set in the cache, so that no epoch computes them again."""
        network, val = self.proposed.network, self.data.val
        if not network.head_only:
            return None
        encoder = Encoder(network, self.first_weights, self.device)
        for images in (val.images, *val.ood.values(), *val.shifted.values()):
            encoder.for_head(images.pixels)
        return encoder
