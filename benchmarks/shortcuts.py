"""What do the shortcut checks cost?

    python benchmarks/shortcuts.py DATA    # anything that `data.path` takes

1. Their share of the time of `jemsweep data`, with an empty cache and with a full one. It must stay under a fifth.
2. Their time on 200,000 rows, over that on 20,000. It must stay under two. The rows repeat the data's images.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from trainables.data.checks.shortcuts import image_shortcuts, shortcuts_of
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Pictures
from trainables.data.prepare import prepare
from trainables.data.prepared import Prepared
from trainables.settings.sources import Data


def command_seconds(path: Path, scratch: Path) -> float:
    """Of the processor, like all times here."""
    sweep = {"name": "timed", "data": {"path": str(path)}, "models": {"cnn": {"method": "classifier"}}}
    (scratch / "timed.yaml").write_text(json.dumps(sweep))
    command = [Path(sys.executable).with_name("jemsweep"), "data", "timed.yaml"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=scratch, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def check_seconds(prepared: Prepared, pictures: Pictures) -> float:
    _ = prepared.data.groups  # which `data` needs anyway
    started = time.process_time()
    image_shortcuts(prepared.data, pictures, prepared.classes)
    shortcuts_of(prepared)
    return time.process_time() - started


def repeated(prepared: Prepared, count: int) -> Prepared:
    rows = prepared.data.rows.sample(count, replace=True, random_state=0, ignore_index=True)
    return prepared.with_set("data", replace(prepared.data, rows=rows.assign(unit=(np.arange(count) // 3).astype(str))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    source = parser.parse_args().data.absolute()
    with TemporaryDirectory() as temporary:
        os.environ["JEMSWEEP_CACHE"] = f"{temporary}/cache"
        empty, full = (command_seconds(source, Path(temporary)) for _ in range(2))
        data = Data(path=str(source))
        made, files = prepare(data), read_catalog(data, True).pictures
        files.find(made.data.rows["image"][0])  # which lists the folder, as `data` has by then
        own, few, many = (check_seconds(one, files) for one in (made, repeated(made, 20_000), repeated(made, 200_000)))
    print(f"The checks take {own:.2f} s: {own / empty:.0%} of `data`, and {own / full:.0%} with a full cache")
    print(f"20,000 rows take {few:.2f} s, and 200,000 {many:.2f} s: {many / few:.1f}×")
    sys.exit(own / full >= 0.2 or many / few >= 2)
