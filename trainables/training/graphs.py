"""Replays the parts of a step as CUDA graphs, so that the GPU never waits for Python to launch a kernel."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from trainables.methods.base import Executor, StepPart


@dataclass
class Graphs(Executor):
    """An executor that captures every part once, and from then on replays it."""

    graphs: dict[str, torch.cuda.CUDAGraph] = field(default_factory=dict)
    _rehearsed: dict[str, StepPart] = field(default_factory=dict)

    def __call__(self, part: StepPart) -> None:
        name = part.__name__
        if self.graphs:
            self.graphs[name].replay()
        elif name in self._rehearsed:
            with _no_waiting():
                part()
        else:
            self._rehearsed[name] = part
            part()

    def prepare(self, step: Callable[[], None]) -> None:
        """Rehearses whole steps before any capture, so that eager memory and the graphs' are never both held."""
        gc.collect()  # an old graph that died later would take cuBLAS's workspace for this stream with it
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream):  # `torch.cuda.graph` leaves its stream current if a capture fails
                step()  # cuDNN chooses its kernels, which it cannot do during a capture
                step()
                self.graphs = self._captured(stream)
        finally:
            torch.cuda.current_stream().wait_stream(stream)
            self._rehearsed.clear()

    def _captured(self, stream: torch.cuda.Stream) -> dict[str, torch.cuda.CUDAGraph]:
        """The parts never run at once, so they share one pool. The sampler's small blocks are cut from the loss's."""
        pool, graphs = torch.cuda.graph_pool_handle(), {}
        for name, part in reversed(self._rehearsed.items()):
            graphs[name] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[name], pool, stream, capture_error_mode="thread_local"):  # prefetching goes on
                part()
        return graphs


@contextmanager
def _no_waiting() -> Iterator[None]:
    """Makes a wait for the GPU an ordinary error. During a capture it would leave CUDA in a broken state."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
