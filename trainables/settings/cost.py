"""Roughly how much arithmetic a model takes, for decisions that must be made before it is built. Imports no torch."""

from trainables.settings import Network, Training

Shape = tuple[int, int, int]

# These are multiply-adds of forward passes. They are counted and not timed, so a resumed trial decides as before.
WORTH_COMPILING = 1e14  # of the sampler in a whole trial on a GPU. On a CPU, compiled convolutions are slower
WORTH_BFLOAT16 = 3e7  # of one SGLD step on a CPU, under which converting to bfloat16 costs more than it saves
SMALL_STEP = 5e10  # of one pass over a batch, under which a GPU waits for its kernels' launches


def multiply_adds(network: Network, shape: Shape) -> float:
    """The multiply-adds of one image's forward pass."""
    channels, height, width = shape
    if network.head_only:
        return 1e4  # a linear layer
    if network.is_backbone:
        return (network.input_size or 224) ** 2 * 1e5  # about a ResNet-50
    if network.name == "mlp":
        return (channels * height * width + network.layers * network.units) * network.units
    if network.name == "convnet":
        return height * width * network.width * (144 * channels + 3072 * network.width)
    if network.name == "convnet4":
        return height * width * network.width * (144 * channels + 3008 * network.width)
    if network.name == "wrn":
        return height * width * (network.depth - 5) * 9 * (16 * network.width) ** 2
    return height * width * 1e5  # about a ResNet-50


def is_small(settings: Training, shape: Shape) -> bool:
    """Whether several such trials should share a GPU."""
    if settings.network.head_only:
        return True
    passes = settings.batch_size * settings.networks
    return shape[1] <= 64 and passes * multiply_adds(settings.network, shape) < SMALL_STEP


def sampling_cost(settings: Training, shape: Shape) -> float:
    """The multiply-adds of one sampler step, which are 0 for a method with no sampler."""
    return settings.chains * multiply_adds(settings.network, shape)


def repays_compiling(settings: Training, shape: Shape, images: int) -> bool:
    """Whether a trial on this many images samples for long enough to make up for the time that compiling takes."""
    sampler_steps = settings.epochs * settings.steps(images) * settings.sampler_steps
    return sampler_steps * sampling_cost(settings, shape) > WORTH_COMPILING
