"""A network that waits instead of computing, so that a sweep lasts long enough to be disturbed and costs little."""

import time
from contextlib import suppress
from pathlib import Path

from torch import Tensor, nn


class Pause(nn.Module):
    """Waits for as many seconds as a file says, while there is such a file."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self.file = Path(file)

    def forward(self, images: Tensor) -> Tensor:
        with suppress(FileNotFoundError):
            time.sleep(float(self.file.read_text()))
        return images


def body(shape: tuple[int, int, int], pause: str) -> nn.Module:
    layers = nn.Conv2d(shape[0], 8, 3), nn.SiLU(), nn.Conv2d(8, 16, 3), nn.SiLU()
    return nn.Sequential(Pause(pause), *layers)
