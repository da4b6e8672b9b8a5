"""`doctor`'s check of a node's GPUs: a real kernel on each, and a convolution and a compile on each kind."""

import torch
from torch.nn import functional as F

from orchestrator.worker.device import check_gpu
from trainables.errors import JemsweepError, gist


def check_gpus(declared: int) -> str:
    """Says which GPUs work, or raises what is wrong. Ray offers `declared` of them on this node."""
    found = torch.cuda.device_count() if declared else 0
    if found < declared:
        raise JemsweepError(
            f"Ray offers {declared}, but PyTorch can use {found}, so a trial there would stop its sweep. "
            "Check the driver with nvidia-smi, and that this is a CUDA build of torch."
        )
    kinds: dict[str, list[int]] = {}
    for number in range(declared):
        try:
            check_gpu(number)
        except RuntimeError as error:
            raise JemsweepError(f"GPU {number} cannot run a kernel: {gist(error)}. Look at nvidia-smi.") from None
        kinds.setdefault(torch.cuda.get_device_name(number), []).append(number)
    described = [f"{len(numbers)} × {name} ({_try_kind(name, numbers[0])})" for name, numbers in kinds.items()]
    return ", ".join(described) or "none; trials use the CPU"


def _try_kind(name: str, number: int) -> str:
    device = torch.device("cuda", number)
    try:
        images = F.conv2d(torch.ones(2, 8, 8, 8, device=device), torch.ones(8, 8, 3, 3, device=device))
        convolved = images.mean().item()
    except RuntimeError as error:
        raise JemsweepError(f"The {name} cannot run a convolution: {gist(error)}. Install torch again.") from None
    try:
        compiled = torch.compile(lambda x: (x.relu() + 1).mean())(images).item()
    except RuntimeError as error:
        raise JemsweepError(
            f"The {name} runs kernels, but torch cannot compile for it: {gist(error)}. Trials will run, and a JEM's "
            "long ones more slowly. Compiling needs a C compiler, such as gcc, and Python's headers."
        ) from None
    if (round(convolved), round(compiled)) != (72, 73):  # 8 channels of 3 × 3 ones
        raise JemsweepError(f"The {name} computes wrong numbers. Take it out of the cluster.")
    has_half = torch.cuda.get_device_capability(number) >= (8, 0)
    return "ran and compiled a kernel" + ("" if has_half else "; it has no bfloat16")
