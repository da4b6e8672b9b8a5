"""The networks: built-in, pretrained and the user's own.

A new one is a file here that builds its body, a line in `net` and its name in `settings.network`.
It may import `settings` and `data`.
"""

from trainables.networks.net import Net, Output, Predictor

__all__ = ["Net", "Output", "Predictor"]
