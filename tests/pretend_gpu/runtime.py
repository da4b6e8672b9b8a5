"""Stand-ins for the parts of `torch.cuda` that jemsweep and torch's optimisers call."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch

from tests.pretend_gpu.graphs import Graph
from tests.pretend_gpu.placement import DEVICE, HOST, on_card

GIB = 2**30
MEMORY, FREE, PEAK = 16 * GIB, 12 * GIB, 3 * GIB
NAME, UTILISATION = "Pretend GPU", 40  # per cent


class Stream:
    """Work is done at once, so there is never any to wait for."""

    def wait_stream(self, other):
        pass


def stand_ins(card):
    """By the dotted name that each replaces."""
    autocast, group = torch.autocast, torch.optim.Optimizer._group_tensors_by_device_and_dtype
    card.stream = Stream()

    @contextmanager
    def stream(chosen):
        before, card.stream = card.stream, chosen
        try:
            yield
        finally:
            card.stream = before

    @contextmanager
    def graph(captured, pool, chosen, capture_error_mode):
        """Like torch's, it does not put the stream back if the capture has failed."""
        before, card.stream = card.stream, chosen
        with captured.capturing():
            yield
        if captured.invalidated:
            raise RuntimeError("operation failed due to a previous error during capture")
        card.stream = before

    def grouped(lists, with_indices=False):
        device = DEVICE if on_card(lists[0][0]) else HOST
        return {(device, dtype): found for (_, dtype), found in group(lists, with_indices).items()}

    def set_sync_debug_mode(mode):
        card.waiting_is_an_error = mode == "error"

    def always(value):
        return lambda *_, **__: value

    cuda = {
        "is_available": always(True),
        "device_count": always(1),
        "get_device_name": always(NAME),
        "get_device_capability": always((9, 0)),
        "get_device_properties": always(SimpleNamespace(name=NAME, total_memory=MEMORY)),
        "is_bf16_supported": always(True),
        "utilization": always(UTILISATION),
        "mem_get_info": always((FREE, MEMORY)),
        "memory_reserved": always(PEAK),
        "max_memory_reserved": always(PEAK),
        "reset_peak_memory_stats": always(None),
        "empty_cache": always(None),
        "init": always(None),
        "synchronize": lambda *_: card.wait("synchronize"),
        "set_sync_debug_mode": set_sync_debug_mode,
        "manual_seed": card.generator.manual_seed,
        "get_rng_state": lambda *_: card.generator.get_state(),
        "set_rng_state": lambda state, *_: card.generator.set_state(state),
        "Stream": Stream,
        "stream": stream,
        "current_stream": lambda *_: card.stream,
        "is_current_stream_capturing": lambda: card.capture is not None,
        "CUDAGraph": partial(Graph, card),
        "graph": graph,
        "graph_pool_handle": always((0, 1)),
    }
    return {f"torch.cuda.{name}": stand_in for name, stand_in in cuda.items()} | {
        "torch.backends.cuda.is_built": always(True),
        "torch.accelerator.current_accelerator": always(None),
        "torch.autocast": lambda kind, *rest, **options: autocast(HOST.type, *rest, **options),
        "torch.Tensor.pin_memory": lambda tensor: tensor,
        "torch.optim.Optimizer._group_tensors_by_device_and_dtype": staticmethod(grouped),
    }
