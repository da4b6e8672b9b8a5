"""Lets a Lightning trainer be a sweep's loop. It needs the package `lightning`."""

from collections.abc import Iterator, Mapping
from typing import Any

from lightning import Callback, Trainer

from trainables.training.loop.trial import LoopTrial


class TrialCallback(Callback):
    """Keeps the trainer's state in the trial, takes the epochs from it, and logs each step to it."""

    def __init__(self, trial: LoopTrial) -> None:
        self.trial = trial
        self._epochs: Iterator[int] | None = None

    def setup(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        trainer.fit_loop.max_epochs = self.trial.max_epochs

    def on_train_epoch_start(self, trainer: Trainer, *_: Any) -> None:
        """Only by now has every scheduler seen the end of the last epoch."""
        if not self._epochs:
            steps = trainer.fit_loop.epoch_loop
            self.trial.keep(
                optimizers=trainer.optimizers,
                schedulers=[config.scheduler for config in trainer.lr_scheduler_configs],
                precision=trainer.precision_plugin,
                steps=[steps.automatic_optimization.optim_progress, steps.manual_optimization.optim_step_progress],
            )
            self._epochs = self.trial.epochs()
        epoch = next(self._epochs, None)
        if epoch is None:
            trainer.should_stop = True
        else:
            done: Any = trainer.fit_loop.epoch_progress.current
            done.processed = done.completed = epoch

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else None
        if loss is not None:  # Lightning has divided it
            loss = loss * trainer.accumulate_grad_batches
        self.trial.log(**{"loss": loss, **trainer.callback_metrics})
