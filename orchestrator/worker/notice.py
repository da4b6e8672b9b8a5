"""The notice that this worker's machine is about to end, as a spot machine's is."""

import threading

ENDING = threading.Event()  # once it is set, training stores a checkpoint and stops
