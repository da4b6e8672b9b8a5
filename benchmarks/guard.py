"""Replays recorded runs through the divergence monitor.

    python benchmarks/guard.py FOLDER [--json]

Each CSV file has a row for each training step, with `step` and a JEM's signals, as `trainables.methods.jem.diagnostics`
names them.
"""

import argparse
import csv
import json
from pathlib import Path

from trainables.methods.jem.diagnostics import sampler_health
from trainables.training.divergence import Alarm, DivergenceMonitor


def first_alarm(trace: Path) -> Alarm | None:
    monitor = DivergenceMonitor()
    with trace.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            signals = {name: float(value or "nan") for name, value in row.items()}
            step = int(signals.pop("step"))
            alarm = monitor.see(step, signals, sampler_health(signals) if "separation" in signals else None)
            if alarm:
                return alarm
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    alarms = {trace.stem: first_alarm(trace) for trace in sorted(arguments.folder.glob("*.csv"))}
    if not alarms:
        parser.error(f"{arguments.folder} holds no .csv files")
    if arguments.json:
        print(json.dumps({name: {"alarm": a and a.kind, "step": a and a.step} for name, a in alarms.items()}, indent=1))
        return
    for name, alarm in alarms.items():
        print(f"{name:40}", f"{alarm.kind} at step {alarm.step}: {alarm.seen}" if alarm else "no alarm")


if __name__ == "__main__":
    main()
