"""The parts of `benchmarks/search.py`: recorded trainings, their replay, and the stock tools."""
