"""How much faster do several workers train one JEM than one worker does?

    python benchmarks/workers.py [--workers 2] [--work convnet28] [--json]

Each worker has one core, or one GPU if there are enough. The two arms take turns, so that both meet the same load.
Run it on a quiet machine: workers wait for each other in every step, so one busy core slows them all.
"""

import argparse
import json
import socket
import sys
import time
from pathlib import Path
from statistics import median

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it runs in a clone, with nothing installed

from benchmarks.jem_step import WORKS, long_run
from trainables.training.distributed import Meeting, joined, use_interface_of
from trainables.training.trainer import STRETCH, Trainer

LOOPBACK = "127.0.0.1"
ROUNDS = 3  # of ten steps, after one to warm up


def seconds(trainer: Trainer) -> float:
    started = time.perf_counter()
    trainer.advance()
    return time.perf_counter() - started


def worker(rank: int, meeting: Meeting, work: str, listener: socket.socket | None = None) -> dict[str, float]:
    """The first worker also trains alone, while the others wait."""
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    on_gpus = torch.cuda.device_count() >= meeting.size
    device = torch.device("cuda", rank) if on_gpus else torch.device("cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    alone_seconds, team_seconds = [], []
    with joined(meeting, rank, device, listener) as team:
        alone = Trainer(*long_run(work), device=device) if team.first else None
        together = Trainer(*long_run(work), device=device, team=team)
        for _ in range(1 + ROUNDS):
            alone_seconds.append(team.agreed(seconds(alone) if alone else 0.0))
            team_seconds.append(seconds(together))
    alone_ms, team_ms = (1000 * median(times[1:]) / STRETCH for times in (alone_seconds, team_seconds))
    return {"one_worker_ms": alone_ms, "workers": meeting.size, "team_ms": team_ms, "ratio": alone_ms / team_ms}


def measure(work: str, workers: int) -> dict[str, float]:
    use_interface_of(LOOPBACK)
    listener = socket.create_server((LOOPBACK, 0))
    meeting = Meeting(LOOPBACK, listener.getsockname()[1], workers, timeout=1800)
    spawn = torch.multiprocessing.get_context("spawn")
    others = [spawn.Process(target=worker, args=(rank, meeting, work), daemon=True) for rank in range(1, workers)]
    for other in others:
        other.start()
    found = worker(0, meeting, work, listener)
    for other in others:
        other.join()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, default=2, choices=[2, 4, 8, 16])
    parser.add_argument("--work", default="convnet28", choices=WORKS)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    found = measure(arguments.work, arguments.workers)
    line = "one worker {one_worker_ms:.1f} ms a step, {workers} workers {team_ms:.1f} ms: {ratio:.2f}×".format(**found)
    print(json.dumps(found, indent=2) if arguments.json else line)


if __name__ == "__main__":
    main()
