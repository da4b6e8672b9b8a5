"""Makes a worker's pass over its share of a batch give what one process would find for those images.

Two things in a pass depend on the whole batch: batch norm's statistics, and which random numbers each image gets. They
are caught where torch is called, so that no network and no loss has to know about workers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from trainables.methods.team import Team

DRAWS_OF_A_SHAPE = (torch.rand, torch.randn)
DRAWS_LIKE_A_TENSOR = (torch.rand_like, torch.randn_like)
DRAWS_IN_PLACE = (Tensor.bernoulli_, Tensor.normal_, Tensor.uniform_)
DROPOUTS = (F.dropout, F.dropout2d)


class WholeBatch(TorchFunctionMode):
    """While it is active, each worker draws for the whole batch and keeps its rows, and batch norm spans the team."""

    def __init__(self, team: Team, together: int) -> None:
        """The rows were dealt this many at a time."""
        super().__init__()
        self.team, self.together = team, together

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        if function in DROPOUTS and kwargs["training"] and kwargs["p"]:
            return args[0] * self._mine(function(self._widened(torch.ones_like(args[0])), **kwargs))
        if function in DRAWS_OF_A_SHAPE and args:
            shape = args if isinstance(args[0], int) else args[0]
            if shape:
                return self._mine(function(shape[0] * self.team.size, *shape[1:], **kwargs))
        if function in DRAWS_LIKE_A_TENSOR + DRAWS_IN_PLACE and args and args[0].ndim:
            drawn = self._mine(function(self._widened(args[0]), *args[1:], **kwargs))
            return args[0].copy_(drawn) if function in DRAWS_IN_PLACE else drawn
        return function(*args, **kwargs)

    def _mine(self, whole: Tensor) -> Tensor:
        return self.team.mine(whole.unflatten(0, (-1, self.together))).flatten(0, 1)

    def _widened(self, mine: Tensor) -> Tensor:
        """In the whole batch's shape. It keeps the layout in memory, which decides the order of the draws."""
        return torch.cat([mine.detach()] * self.team.size)

    def _batch_norm(
        self,
        x: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        """torch's SyncBatchNorm needs a GPU, and cannot be differentiated twice, as the slope penalty asks."""
        values = x.float()
        variance, mean = torch.var_mean(values, dim=[0, *range(2, x.ndim)], correction=0)
        means, variances = self.team.whole(torch.stack([mean, variance])[None]).unbind(dim=1)  # (workers, channels)
        mean = means.mean(dim=0)
        variance = (variances + (means - mean).square()).mean(dim=0)
        if running_mean is not None and running_var is not None:
            count = self.team.size * x.numel() // len(mean)
            running_mean.lerp_(mean.detach(), momentum)
            running_var.lerp_(variance.detach() * count / (count - 1), momentum)

        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        per_channel = (-1, *[1] * (x.ndim - 2))
        return torch.addcmul(shift.view(per_channel), values, scale.view(per_channel)).to(x.dtype)
