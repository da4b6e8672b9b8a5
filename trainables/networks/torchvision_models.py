"""torchvision's ResNets, wide ResNets and DenseNets, without their heads."""

from torch import nn

from trainables.data.dataset import Shape
from trainables.settings import Network


def vision_body(settings: Network, shape: Shape | None = None) -> tuple[nn.Module, int]:
    """The body, and the number of features that it gives, whatever the images' shape."""
    from torchvision.models import get_model  # takes seconds, which the other networks need not pay

    body = get_model(settings.name)
    head = "classifier" if settings.name.startswith("densenet") else "fc"
    features = getattr(body, head).in_features
    setattr(body, head, nn.Identity())
    return body, features
