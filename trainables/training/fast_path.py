"""The fast path: bfloat16, compiling and CUDA graphs. Each is used only once a step with it agrees with one without.

They are tried one at a time, so that a network which cannot have one keeps the others.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from trainables.errors import gist
from trainables.methods.base import Executor, Method, State
from trainables.methods.keeping.kinds import INDEX, OWN
from trainables.methods.randomness import seeded
from trainables.settings.cost import WORTH_BFLOAT16, repays_compiling, sampling_cost
from trainables.training.graphs import Graphs

log = logging.getLogger(__name__)

TOLERANCE = 0.25  # relative. bfloat16 moves a result by a few hundredths; a stale or broken graph, by about 1
CHECK_LR = 1e-3  # a trial's own rate may be too small to move a float32, or large enough to overflow it


@dataclass
class FastPath:
    """The speed-ups that are in use, and a sentence for each that was given up."""

    used: list[str] = field(default_factory=list)
    fallbacks: list[str] = field(default_factory=list)

    def note(self, name: str, problem: str | None) -> None:
        if problem:
            self.fallbacks.append(f"Running without {name} ({problem}).")
            log.warning(self.fallbacks[-1])
        else:
            self.used.append(name)

    @classmethod
    def of_team(cls, paths: Sequence[Self]) -> Self:
        """A team is as fast as its slowest worker, so it has only what all of them have."""
        used = [name for name in paths[0].used if all(name in path.used for path in paths)]
        return cls(used, list(dict.fromkeys(line for path in paths for line in path.fallbacks)))


def speed_up(
    method: Method, images: Tensor, labels: Tensor, training_images: int, validate: Callable[[], object]
) -> FastPath:
    """Gives the method the fastest executor that works on its device. `validate` predicts for a few images."""
    settings, shape = method.settings, (images.shape[1], images.shape[2], images.shape[3])
    path, on_gpu = FastPath(), method.device.type == "cuda"
    if on_gpu:
        half = not settings.network.head_only
    else:  # without these instructions, bfloat16 is many times slower than float32
        half = sampling_cost(settings, shape) > WORTH_BFLOAT16 and torch.cpu._is_avx512_bf16_supported()
    half = half and method.allows_half
    if half and on_gpu and not torch.cuda.is_bf16_supported(including_emulation=False):
        path.note("bfloat16", "this GPU has none")
        half = False
    compiled = on_gpu and method.capturable and repays_compiling(settings, shape, training_images)
    graphs = on_gpu and method.capturable
    if not (half or compiled or graphs):
        return path

    check = SelfCheck(method, images, labels)
    if half:
        path.note("bfloat16", check.adopt(Executor(half=True)))
    if compiled:
        path.note("compiling", check.adopt(replace(method.execute, compiled=True)))
    if graphs:
        # Graphs keep their memory between steps, so validation must fit beside them.
        path.note("CUDA graphs", check.adopt(Graphs(method.execute.half, method.execute.compiled), then=validate))
    return path


@dataclass(frozen=True)
class Step:
    """What one step computed and changed."""

    exact: State
    rounded: State  # what stays the same in a lower precision
    changed: frozenset[str]  # the kinds of state that it touched, such as `optimizer`


class SelfCheck:
    """Takes one and the same step with different executors. The method's state is left as it was."""

    def __init__(self, method: Method, images: Tensor, labels: Tensor) -> None:
        self.method, self.images, self.labels = method, images, labels
        self.before = {name: tensor.to("cpu", copy=True) for name, tensor in method.whole_state().items()}
        self.plain = self.adopted = self._step()
        method.load(self.before)

    def adopt(self, fast: Executor, then: Callable[[], object] = lambda: None) -> str | None:
        """Switches to `fast` if its step agrees and `then` can run. Otherwise it says what went wrong."""
        method, present = self.method, self.method.execute
        try:
            method.use(fast)
            fast.prepare(self._other_step)
            found = self._step()
            then()
        except Exception as error:  # the plain step has worked, so whatever this is, it is the executor's
            problem: str | None = f"it failed: {gist(error)}"
        else:
            if (fast.half, fast.compiled) == (present.half, present.compiled):
                problem = _untouched(self.adopted, found) or _difference(self.adopted.exact, found.exact)
            else:
                problem = _untouched(self.plain, found) or _difference(self.plain.rounded, found.rounded)
        if problem:
            method.use(present)
        else:
            self.adopted = found
        method.load(self.before)
        return problem

    def _other_step(self) -> None:
        """With other draws, images, labels and rate, so that a graph which froze any of them is found out."""
        with seeded(self.method.device, 1):
            self.method.step(-self.images, self.labels.roll(1, dims=0), CHECK_LR / 10)

    def _step(self) -> Step:
        method = self.method
        method.load(self.before)
        weights = [weight.detach() for weight in method.net.parameters() if weight.requires_grad]
        with seeded(method.device, 2):
            for weight in weights:
                if weight.ndim > 1 and not weight.any():  # no gradient passes a head that starts at zero
                    weight.normal_(std=weight[0].numel() ** -0.5)
        old_weights = [weight.clone() for weight in weights]
        with seeded(method.device, 0):
            method.step(self.images, self.labels, CHECK_LR)

        # Adam's first step is the gradient's sign, which rounding flips. So only each update's size is compared.
        sizes = torch.stack([(new - old).norm() for new, old in zip(weights, old_weights, strict=True)])
        updates = {"updates of the weights": sizes}
        changed, own = set[str](), {}
        for name, tensor in method.whole_state().items():
            kind = name if name.startswith(OWN) else name.partition(".")[0]
            if kind not in changed and not (name in self.before and torch.equal(tensor.cpu(), self.before[name])):
                changed.add(kind)
                if name.startswith(OWN) and tensor.is_floating_point():  # a graph misses that one is bound anew
                    own[f"values of {name.removeprefix(OWN)}"] = tensor.clone()
        return Step(method.step_results() | updates | own, method.rounded_results() | updates, frozenset(changed))


def _untouched(expected: Step, found: Step) -> str | None:
    untouched = expected.changed - found.changed
    if INDEX in untouched:
        return "its step never runs the Python code that changes the method's own attributes"
    return f"its step never updates the {min(untouched)}" if untouched else None


def _difference(expected: State, found: State) -> str | None:
    for name, tensor in expected.items():
        error = float((found.get(name, 0) - tensor).norm() / tensor.norm().clamp(min=1e-30))
        if not error <= TOLERANCE:  # true of NaN too
            return f"its {name} differ from the eager step's by {error:.0%}"
    return None
