"""Finds the trainer for a model's settings."""

from trainables.settings import Loop, Training
from trainables.training.base import BaseTrainer
from trainables.training.loop.trainer import LoopTrainer
from trainables.training.trainer import Trainer


def trainer_of(settings: Training) -> type[BaseTrainer]:
    return LoopTrainer if isinstance(settings, Loop) else Trainer
