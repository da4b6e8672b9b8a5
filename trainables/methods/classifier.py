"""An ordinary classifier."""

from torch import Tensor

from trainables.methods.gradient import GradientMethod


class ClassifierMethod(GradientMethod):
    """Descends the classification loss alone."""

    capturable = True
    first_draw_is_plain = True

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return self.classification(self.net(images).logits, self.labels)
