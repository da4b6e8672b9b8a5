"""`sample`: a JEM's images, as one picture or as a file each."""

import os
import re
from pathlib import Path

import torch

from trainables.errors import InputError
from trainables.inference.model import Model
from trainables.inference.sample_grid import grid_png, single_png
from trainables.private_files import private_file, private_folder
from trainables.seeds import derive


def write_samples(model: Model, out: str, name: str | None, count: int, steps: int | None, seed: int) -> list[Path]:
    """Of one class or of each. `out` is a folder if it is one, ends in a slash, or has no ending like `.png`."""
    path = Path(out)
    is_folder = path.is_dir() or out.endswith(os.sep) or not path.suffix[1:].isalpha()
    is_free = not any(map(Path.is_file, (path, *path.parents))) if is_folder else path.parent.is_dir()
    if not is_free:
        raise InputError(f"Cannot write {out}: name a folder, or a PNG file in a folder that exists.")
    classes = model.classes if name is None else [name]
    drawn = torch.cat([model.sample(count, one, steps, derive(seed, one)) for one in classes])
    if not is_folder:
        private_file(path).write_bytes(grid_png(drawn, count if name is None else None))
        return [path]

    files = []
    for number, image in enumerate(drawn):  # the numbers run on, since two classes' names may come out alike
        plain = re.sub(r"\W+", "_", classes[number // count])[:50]
        files.append(private_folder(path) / f"{plain}-{number:05}.png")
        private_file(files[-1]).write_bytes(single_png(image))
    return files
