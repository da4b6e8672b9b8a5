"""Lets the C library keep the memory that one step frees for the next."""

import ctypes
import platform

# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes
MALLOC_OPTIONS = {-1: 128 * 2**20, -2: 64 * 2**20, -3: 32 * 2**20}


def keep_freed_memory() -> None:
    """Otherwise glibc may hand a step's tensors back to the system, as it does in a thread and often in a worker.

    Taking those pages again costs a small network up to a tenth of its time.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
