"""jemsweep from Python. This package is all of the public interface, beside `trainables.metrics`.

import jemsweep

trials = jemsweep.run("demo", "search.trials=2").trials
predictions = jemsweep.load("best").predict("new-images")
"""

from jemsweep.sweeps import Sweep, load, open_sweep, run
from trainables.errors import InputError, JemsweepError
from trainables.methods.gradient import GradientMethod

__all__ = ["GradientMethod", "InputError", "JemsweepError", "Sweep", "load", "open_sweep", "run"]
