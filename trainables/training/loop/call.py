"""One call of a user's loop, from a checkpoint or from the start. It takes turns with the trainer."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader

from trainables.errors import InputError, some
from trainables.methods.keeping.keeper import Keeper
from trainables.methods.keeping.kinds import GENERATORS, PLAIN, State
from trainables.methods.randomness import seed_everything
from trainables.seeds import derive
from trainables.settings import Loop
from trainables.training.loop.turns import Turns

TURN = 0.25  # seconds, after which the loop lets the trainer look at its signals and its orders
WEIGHTS = "model.body."  # the prefix of the user's model in a checkpoint
STATEFUL = (nn.Module, Optimizer, LRScheduler, torch.amp.GradScaler, *GENERATORS)

Row = dict[str, Tensor | float]  # the signals of one step


class LoopCall:
    """What the loop has kept and logged, and where it stands."""

    def __init__(
        self, settings: Loop, model: nn.Module, device: torch.device, seed: int, stored: State, epochs_done: int
    ) -> None:
        self.settings, self.model, self.device, self.seed = settings, model, device, seed
        self.stored = stored  # the checkpoint, until the first epoch after it has ended
        self.rows: list[Row] = []  # that the trainer has yet to read
        self.began: float | None = None  # when the first epoch did
        self.between_epochs = False
        self.finished = False  # set by the trainer, once no more epochs are wanted
        self._epoch = self._first_epoch = epochs_done
        self._keeper = Keeper(settings, device)
        self._kept: dict[str, Any] = {}
        self._restorable: set[str] = set()  # the kept objects that a new call would have made in time
        self._watched: dict[str, tuple[Tensor, int]] = {}  # tensors that it has not kept, each with its first version
        self._variables: Callable[[], dict[str, Any]] = dict  # of the function that goes through the epochs
        self._followed: dict[str, str] = {}  # the variable that held each kept thing when the epochs began
        self._turn_ends = time.monotonic() + TURN

    def prepare(self, loop: Callable[[], object]) -> None:
        """`loop` then runs by `turns.resume`."""
        self.turns = Turns(partial(self._run, loop, torch.get_num_threads()))

    def _run(self, loop: Callable[[], object], threads: int) -> None:
        torch.set_num_threads(threads)  # each thread has its own setting
        seed_everything(self.device, derive(self.seed, "loop"))
        loop()
        if self.began is None:
            raise InputError(f"The loop {self.settings.loop} has ended without a `for epoch in trial.epochs():`.")

    def keep(self, things: dict[str, Any]) -> None:
        for name, thing in things.items():
            if isinstance(thing, PLAIN) and thing is not None:
                raise InputError(
                    f"trial.keep cannot restore {name} in place, since it is a plain {type(thing).__name__}. "
                    f'Keep a dictionary that holds it, such as {{"{name}": {thing!r}}}.'
                )
        if self.began is None:  # an optimiser waits for `epochs`, since its scheduler may be yet to change it
            self._restore({name: one for name, one in things.items() if not isinstance(one, Optimizer | LRScheduler)})
        elif new := {name: one for name, one in things.items() if self._kept.get(name) is None and one is not None}:
            if self._epoch > self._first_epoch:
                raise _too_late(list(new))
            self._restore(new)
        self._kept |= things
        self._followed = {name: variable for name, variable in self._followed.items() if name not in things}

    def epochs(self, caller: FrameType) -> Iterator[int]:
        if self.began is not None:
            raise InputError("trial.epochs() may be called only once. Tell phases apart by the epoch's number.")
        self._variables = lambda: dict(caller.f_locals)
        variables = self._variables()
        for name, thing in self._kept.items():
            holders = [variable for variable, one in variables.items() if one is thing and one is not None]
            if name in holders or len(holders) == 1:
                self._followed[name] = name if name in holders else holders[0]
        loaders = {name: one for name, one in variables.items() if isinstance(one, DataLoader)}
        self._keep_forgotten(variables | {f"{name}.generator": one.generator for name, one in loaders.items()})
        self._kept["(modes)"] = LayerModes(self.model)
        self._restore(self._kept)
        self._load_weights()
        self.rows.clear()
        self.began = time.monotonic()
        return self._each_epoch(list(loaders.values()))

    def _keep_forgotten(self, variables: dict[str, Any]) -> None:
        """Those of the loop's variables that hold state. A tensor may be a constant, so it must first have changed."""
        kept = set(map(id, (*self.model.modules(), *self._kept.values(), *self._keeper.objects(self._kept).values())))
        others = {f"({name})": one for name, one in variables.items() if id(one) not in kept}
        self._kept |= {name: one for name, one in others.items() if isinstance(one, STATEFUL)}
        tensors = {name: one for name, one in others.items() if isinstance(one, Tensor) and not one.is_inference()}
        self._watched = {name: (one, one._version) for name, one in tensors.items()}
        self._keeper.restore(tensors, self.stored)

    def _each_epoch(self, loaders: list[DataLoader[Any]]) -> Iterator[int]:
        """An epoch's draws depend on the seed and its number alone, so a resumed loop draws what it would have."""
        while not self.finished:
            seed_everything(self.device, derive(self.seed, "epoch", self._epoch))
            for loader in loaders:
                loader._iterator = None  # persistent workers would carry their draws over from the last epoch
            yield self._epoch
            self.between_epochs = True
            self.turns.pause()
            self.between_epochs, self.stored = False, {}
            self._epoch += 1

    def log(self, signals: dict[str, Any]) -> None:
        """A step may log in several calls. It has ended once a name comes again."""
        row = {name: _measured(name, value) for name, value in signals.items() if value is not None}
        if self.rows and self.rows[-1].keys().isdisjoint(row):
            self.rows[-1] |= row
        else:
            self.rows.append(row)
        self.now_and_then()

    def now_and_then(self) -> None:
        if time.monotonic() > self._turn_ends and self.turns.is_inside:
            self.turns.pause()
            self._turn_ends = time.monotonic() + TURN

    def packed(self, known: State) -> State:
        """What the loop keeps, as tensors."""
        self._follow_variables()
        late = [*self._keeper.lacking(self._kept, self.stored)]
        late += [name for name in self._keeper.objects(self._kept) if name not in self._restorable]
        if late:
            raise _too_late(late)
        changed = {name: one for name, (one, version) in self._watched.items() if one._version != version}
        return self._keeper.pack(self._kept | changed, known)

    def _follow_variables(self) -> None:
        """After `buffer = torch.cat([new, buffer])`, it is the new tensor that the loop means to keep."""
        variables = self._variables()
        for name, variable in self._followed.items():
            if type(variables.get(variable)) is type(self._kept[name]):
                self._kept[name] = variables[variable]

    def _restore(self, things: dict[str, Any]) -> None:
        self._keeper.note(things)
        self._keeper.restore(things, self.stored)
        self._restorable |= self._keeper.objects(things).keys()

    def _load_weights(self) -> None:
        """Only now, since the loop may have begun by initialising them."""
        weights = {name.removeprefix(WEIGHTS): one for name, one in self.stored.items() if name.startswith(WEIGHTS)}
        try:
            if weights:
                self.model.load_state_dict(weights)
        except RuntimeError as error:
            problem = str(error).strip().splitlines()[-1].strip()
            raise InputError(f"An option that shapes the model cannot change in training: {problem}") from None


class LayerModes:
    """Which layers the loop has put in evaluation mode, and which weights it has frozen."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model

    def state_dict(self) -> dict[str, list[bool]]:
        training = [layer.training for layer in self.model.modules()]
        return {"training": training, "learns": [weight.requires_grad for weight in self.model.parameters()]}

    def load_state_dict(self, state: dict[str, list[bool]]) -> None:
        for layer, training in zip(self.model.modules(), state["training"], strict=False):
            layer.training = training
        for weight, learns in zip(self.model.parameters(), state["learns"], strict=False):
            weight.requires_grad_(learns)


def _too_late(names: list[str]) -> InputError:
    return InputError(
        f"The loop keeps {some(names)} too late to have it restored. "
        "Make it, and give it to trial.keep, before trial.epochs()."
    )


def _measured(name: str, value: Any) -> Tensor | float:
    """A tensor on a GPU stays there, since reading it would wait for all the work before it."""
    if isinstance(value, Tensor):
        mean = value.detach().float().mean()
        return mean if mean.is_cuda else mean.item()
    if isinstance(value, Real | np.bool_ | np.ndarray):
        return float(np.mean(value) if isinstance(value, np.ndarray) else value)
    raise InputError(f"trial.log takes numbers and tensors, and {name} is a {type(value).__name__}.")
