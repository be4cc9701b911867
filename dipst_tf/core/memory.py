"""Returns freed memory to the operating system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """Trim glibc's per-thread arenas, whose free memory other threads cannot reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
