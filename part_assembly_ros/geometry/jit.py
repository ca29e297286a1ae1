"""How numba kernels are compiled.

The cache lies beside the sources or, where that folder is read-only, in the user's cache folder. Kernels release
the GIL, so the node's executor keeps running and threads can share the work. numba does not notice that a kernel
calls a changed one in another file: after such an edit, delete the `__pycache__` folders.
"""

from numba import njit

# Every fast-math flag but those that assume away infinities and NaN.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}

kernel = njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")
inlined = njit(inline="always", nogil=True, fastmath=FAST_MATH, error_model="numpy")
