"""The fast path: a step's parts replayed as CUDA graphs, with sampling in bfloat16. It is trusted only once checked."""

import logging

import torch
from torch import Tensor

from trainables.errors import gist
from trainables.methods.base import Executor, Method, Part, State
from trainables.randomness import seeded

log = logging.getLogger(__name__)

TOLERANCE = 0.25  # relative. bfloat16 moves gradients by a few hundredths; a stale or broken graph, by about 1


class Graphs(Executor):
    """Captures each part on first use. Capturing runs it several times, which changes the method's state."""

    def __init__(self) -> None:
        self.half = torch.cuda.is_bf16_supported(including_emulation=False)
        self.graphs: dict[str, torch.cuda.CUDAGraph] = {}
        if not self.half:
            log.warning("This card has no bfloat16, so sampling stays in float32.")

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
        return method.evidence()

    expected = one_step(0)
    try:
        method.use(fast)
        one_step(1)  # captures; with other draws, so that a graph which froze them is found out
        problem = _difference(expected, one_step(0))
    except RuntimeError as error:
        problem = f"capture failed: {gist(error)}"
    if problem:
        log.warning("Running eagerly, without the fast path (%s).", problem)
        method.use(Executor())
    method.load(before)
    return not problem


def _difference(expected: State, found: State) -> str | None:
    for name, tensor in expected.items():
        error = float((found[name] - tensor).norm() / tensor.norm().clamp(min=1e-30))
        if not error <= TOLERANCE:  # true of NaN too
            return f"its {name} differ from the eager step's by {error:.0%}"
    return None
