"""Kernels that allocate nothing, and so can do without reference counting.

numba counts references to every array that a call passes, atomically. In a helper that is called once a point,
with a tuple of arrays, that costs more than the work. Such a kernel may not create, copy or return an array.
"""

from functools import partial

from .jit import kernel

lean = partial(kernel, _nrt=False)
