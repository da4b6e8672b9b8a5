"""Makes a worker's pass over its share of a batch give what one process would find for those images.

Two things in a pass depend on the whole batch: batch norm's statistics, and which random numbers each image gets. They
are caught where torch is called, so that no network and no loss has to know about workers.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from trainables.methods.team import Team


class WholeBatch(TorchFunctionMode):
    """While it is active, each worker draws for the whole batch and keeps its rows, and batch norm spans the team."""

    def __init__(self, team: Team, rows_per_deal: int) -> None:
        """An ensemble's batch is dealt to the workers several rows at a time, one for each member."""
        super().__init__()
        self.team, self.rows_per_deal = team, rows_per_deal

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """torch calls this in place of each of its functions. A draw of one number has no rows, and is left alone."""
        kwargs = kwargs or {}
        if function is F.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        if function in (F.dropout, F.dropout2d) and kwargs["training"] and kwargs["p"]:
            mask = self._drawn_like(function, torch.ones_like(args[0]), **kwargs)
            return args[0] * mask
        if function in (torch.rand_like, torch.randn_like) and args and args[0].ndim:
            return self._drawn_like(function, *args, **kwargs)
        if function in (Tensor.bernoulli_, Tensor.normal_, Tensor.uniform_) and args[0].ndim:
            return args[0].copy_(self._drawn_like(function, *args, **kwargs))
        if function in (torch.rand, torch.randn) and args and args[0]:
            rows, *others = args if isinstance(args[0], int) else args[0]  # rand(2, 3) or rand((2, 3))
            return self._own_rows(function(rows * self.team.size, *others, **kwargs))
        return function(*args, **kwargs)

    def _drawn_like(self, draw: Callable[..., Tensor], own: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """This worker's rows of what `draw` makes of a tensor as large as the whole batch."""
        whole = torch.cat([own.detach()] * self.team.size)  # keeps the layout in memory, which orders the draws
        return self._own_rows(draw(whole, *args, **kwargs))

    def _own_rows(self, whole: Tensor) -> Tensor:
        deals = whole.unflatten(0, (-1, self.rows_per_deal))
        return self.team.mine(deals).flatten(0, 1)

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
