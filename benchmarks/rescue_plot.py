"""Draws one of the rescue benchmark's runs, for the docs.

python benchmarks/rescue_plot.py pneumoniamnist.npz docs/rescue.png
"""

import sys
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import torch
from rescue import drawn

from trainables.data.prepare import prepare
from trainables.settings.sources import Data
from trainables.training.divergence import DivergenceMonitor
from trainables.training.trainer import Trainer

SEED = 1002


def main(data: str, picture: str) -> None:
    torch.set_num_threads(1)
    trainer = Trainer(drawn("convnet", SEED, 20), prepare(Data(path=data, size=12)).training(), seed=SEED)
    with patch.object(DivergenceMonitor, "see", autospec=True, side_effect=DivergenceMonitor.see) as see:
        list(trainer.run())
    seen = (call.args[1:] for call in see.call_args_list)
    rows = np.array([(step, health.gap, health.distance) for step, _, health in seen])
    restart = trainer.progress.restarts[0]
    before, after = rows[: restart.step], rows[restart.step :]

    figure, axes = plt.subplots(2, sharex=True, figsize=(8, 4.5), layout="constrained")
    for column, (axis, name) in enumerate(zip(axes, ("gap", "distance"), strict=True), 1):
        axis.plot(*before[: restart.back_to, [0, column]].T, "0.4", lw=0.8, label="kept")
        axis.plot(*before[restart.back_to :, [0, column]].T, "C3", lw=0.8, label=f"undone at step {restart.step}")
        axis.plot(*after[:, [0, column]].T, "C0", lw=0.8, label=f"from step {restart.back_to}, with the slope penalty")
        axis.set_ylabel(name)
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_yscale("symlog", linthresh=1)
    axes[0].legend(frameon=False, loc="upper right")
    axes[1].set_xlabel("step")
    figure.savefig(picture, dpi=110)
    print(restart)


if __name__ == "__main__":
    main(*sys.argv[1:])
