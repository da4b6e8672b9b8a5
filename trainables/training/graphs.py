"""The fast path: a step's parts replayed as CUDA graphs, with sampling compiled and in bfloat16.

It is trusted only once its step has been compared with the eager one.
"""

import logging
from dataclasses import dataclass, field

import torch
from torch import Tensor

from trainables.errors import gist
from trainables.methods.base import Executor, Method, Part, State
from trainables.methods.randomness import seeded
from trainables.settings.cost import WORTH_BFLOAT16, repays_compiling, sampling_cost

log = logging.getLogger(__name__)

TOLERANCE = 0.25  # relative. bfloat16 moves gradients by a few hundredths; a stale or broken graph, by about 1


def speed_up(method: Method, images: Tensor, labels: Tensor, training_images: int) -> None:
    """Gives the method the fastest executor that works on its device."""
    shape = images.shape[1], images.shape[2], images.shape[3]
    if method.device.type != "cuda":
        # Without these instructions, bfloat16 is many times slower than float32.
        if sampling_cost(method.settings, shape) > WORTH_BFLOAT16 and torch.cpu._is_avx512_bf16_supported():
            adopt_if_equal(method, Executor(half=True), images, labels)
        return
    compiled = repays_compiling(method.settings, shape, training_images)
    half = torch.cuda.is_bf16_supported(including_emulation=False)
    if not half:
        log.warning("This GPU has no bfloat16, so sampling stays in float32.")
    if compiled and adopt_if_equal(method, Graphs(half, compiled=True), images, labels):
        return
    adopt_if_equal(method, Graphs(half), images, labels)


@dataclass
class Graphs(Executor):
    """Captures each part on first use. Capturing runs it several times, which changes the method's state."""

    graphs: dict[str, torch.cuda.CUDAGraph] = field(default_factory=dict)

    def __call__(self, part: Part) -> None:
        if part.__name__ not in self.graphs:
            self.graphs[part.__name__] = self._capture(part)
        self.graphs[part.__name__].replay()

    @staticmethod
    def _capture(part: Part) -> torch.cuda.CUDAGraph:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # lets cuDNN choose its kernels, which it cannot do during a capture
                part()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):  # prefetching may go on
            part()
        return graph


def adopt_if_equal(method: Method, fast: Executor, images: Tensor, labels: Tensor) -> bool:
    """Switches to `fast` if its step agrees with the eager one, or says why not. The state is left as it was."""
    before = {name: tensor.to("cpu", copy=True) for name, tensor in method.state().items()}

    def one_step(seed: int) -> State:
        method.load(before)
        with seeded(method.device, seed):
            method.step(images, labels, method.settings.lr)
        return method.step_results()

    expected = one_step(0)
    try:
        method.use(fast)
        one_step(1)  # captures; with other draws, so that a graph which froze them is found out
        problem = _difference(expected, one_step(0))
    except RuntimeError as error:
        problem = f"it failed: {gist(error)}"
    if problem:
        log.warning("Running without %s (%s).", "compiling" if fast.compiled else "the fast path", problem)
        method.use(Executor())
    method.load(before)
    return not problem


def _difference(expected: State, found: State) -> str | None:
    for name, tensor in expected.items():
        error = float((found[name] - tensor).norm() / tensor.norm().clamp(min=1e-30))
        if not error <= TOLERANCE:  # true of NaN too
            return f"its {name} differ from the eager step's by {error:.0%}"
    return None
