"""`network.frozen: N`: a backbone's stages, found from the names of its weights."""

import re

from torch import nn

from trainables.errors import InputError

# The outermost numbered part of a name: `layer1`, `stages.0`, `encoder.layer.3`, `blocks.11` or `denseblock2`.
STAGE = re.compile(r"(?:^|\.)((?:layers?|stages?|blocks?|denseblock|s)[._]?\d+)\.")


def stages_of(body: nn.Module) -> list[list[nn.Parameter]]:
    """The weights of each stage. The stem belongs to the first, and any other unnumbered part to the one before it."""
    stages: list[list[nn.Parameter]] = [[]]
    current = None
    for name, weight in body.named_parameters():
        match = STAGE.search(name)
        if match and match[1] != current:
            if current:
                stages.append([])
            current = match[1]
        stages[-1].append(weight)
    return stages


def freeze(body: nn.Module, count: int) -> list[nn.Module]:
    """Fixes the first stages' weights. Returns their layers, whose running statistics must not move either."""
    stages = stages_of(body)
    if count > len(stages):
        raise InputError(
            f"network.frozen is {count}, but the backbone has {len(stages)} stages. Lower it, or set it to true."
        )
    for stage in stages[:count]:
        for weight in stage:
            weight.requires_grad_(False)
    weights = {layer: list(layer.parameters()) for layer in body.modules()}
    return [layer for layer, own in weights.items() if own and not any(weight.requires_grad for weight in own)]
