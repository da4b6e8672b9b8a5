"""Roughly how much arithmetic a model takes, for decisions that must be made before it is built. Imports no torch."""

from trainables.settings import Jem, Network, Training

Shape = tuple[int, int, int]

# All in multiply-adds of forward passes: counted and not timed, so that a resumed trial decides as it did before.
WORTH_COMPILING = 1e14  # of the sampler in a whole trial on a GPU. On a CPU, compiled convolutions are slower
WORTH_HALVING = 3e7  # of one SGLD step on a CPU, under which converting to bfloat16 costs more than it saves
SMALL_STEP = 5e10  # of one pass over a batch, under which a card waits for its kernels' launches


def multiply_adds(network: Network, shape: Shape) -> float:
    """Of one image's forward pass."""
    channels, height, width = shape
    if network.name == "mlp":
        return (channels * height * width + network.layers * network.units) * network.units
    if network.name == "convnet":
        return height * width * network.width * (144 * channels + 3072 * network.width)
    if network.name == "wrn":
        return height * width * (network.depth - 5) * 9 * (16 * network.width) ** 2
    return height * width * 1e5  # about a ResNet-50


def is_small(settings: Training, shape: Shape) -> bool:
    """Whether several such trials should share a card."""
    return shape[1] <= 64 and multiply_adds(settings.network, shape) * settings.batch_size < SMALL_STEP


def sampling_cost(settings: Training, shape: Shape) -> float:
    """Of one SGLD step."""
    return settings.chains * multiply_adds(settings.network, shape) if isinstance(settings, Jem) else 0.0


def repays_compiling(settings: Training, shape: Shape, images: int) -> bool:
    moves = settings.epochs * settings.steps(images) * settings.sgld.steps if isinstance(settings, Jem) else 0
    return moves * sampling_cost(settings, shape) > WORTH_COMPILING
