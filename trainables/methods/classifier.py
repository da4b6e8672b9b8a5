"""An ordinary classifier."""

from torch import Tensor

from trainables.methods.base import Method


class ClassifierMethod(Method):
    own_score = "msp"

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss = self.cross_entropy(self.net(images).logits)
        return loss, {"cross_entropy": loss}
