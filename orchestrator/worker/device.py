"""Sets torch up for a worker's share of a machine. Importing this module loads no torch."""

import gc
import os
import socket
import warnings
from typing import TYPE_CHECKING

from trainables.data.cache import cache_folder
from trainables.errors import JemsweepError, gist

if TYPE_CHECKING:
    import torch

ON_CPUS = "To train on CPUs, set resources.gpus=0."


class UnusableGpu(JemsweepError):
    """Ray offers a GPU on which PyTorch cannot compute. It stops the sweep, since CPUs could take weeks."""


def claim_device(cpus: float, gpus: float) -> "torch.device":
    """The device to train on. Ray has already made the worker's GPU, if it has one, the only one in sight."""
    # Compiled kernels serve every trial of the node, and later sweeps.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "kernels"))
    if not gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves all in sight, and torch's optimisers would open the first
    import torch

    from orchestrator.worker.meter import ran_out_of_memory

    torch.set_num_threads(max(1, int(cpus)))
    if not gpus:
        return torch.device("cpu")
    has_served = torch.cuda.is_initialized()
    try:
        check_gpu(0)
    except RuntimeError as error:
        if has_served or ran_out_of_memory(error):
            raise  # an earlier job or a neighbour is to blame, and not the GPU
        problem = f"A GPU of {socket.gethostname()} cannot run a kernel: {gist(error)}"
        raise UnusableGpu(f"{problem}. Look at nvidia-smi. {ON_CPUS}") from None
    torch.backends.cudnn.benchmark = True
    gc.collect()
    torch.cuda.empty_cache()  # what the last job left, which others on this GPU may need
    return torch.device("cuda")


def check_gpu(number: int) -> None:
    """Runs a kernel. torch counts GPUs without starting CUDA, so it also counts those that it cannot use."""
    import torch

    host, build = socket.gethostname(), f"torch {torch.__version__}"
    if not torch.backends.cuda.is_built():
        raise UnusableGpu(f"{host} has a GPU, but {build} was built without CUDA. Install a CUDA build. {ON_CPUS}")
    with warnings.catch_warnings(action="ignore"):  # torch's own are long, and are about the same two faults
        try:
            torch.cuda.init()
        except RuntimeError as error:
            raise UnusableGpu(
                f"CUDA does not start on {host}: {gist(error).partition('. ')[0]}. {build} needs an NVIDIA driver for "
                f"CUDA {torch.version.cuda}; nvidia-smi shows which this one is for. Update the driver, or install a "
                f"build of torch for that CUDA. {ON_CPUS}"
            ) from None
        try:
            torch.ones(2, device=torch.device("cuda", number)).sum().item()
        except RuntimeError as error:
            if "no kernel image" not in str(error):
                raise
            major, minor = torch.cuda.get_device_capability(number)
            raise UnusableGpu(
                f"{build} has no kernels for the {torch.cuda.get_device_name(number)} of {host}, which is "
                f"sm_{major}{minor}. It was built for {', '.join(torch.cuda.get_arch_list())}. Install a build of "
                f"torch for this GPU: for a V100, one for CUDA 12.6. {ON_CPUS}"
            ) from None
