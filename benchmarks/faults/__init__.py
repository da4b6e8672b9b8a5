"""The parts of `benchmarks/chaos.py`: the lab, the faults, the checks, and the bugs that they must catch."""
