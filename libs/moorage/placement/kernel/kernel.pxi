# The whole kernel, which baseline.pyx and avx2.pyx both include. Each part says at its top what is in it.
#
# A column is an array.array with one entry for each row of the node table. Its type is "i" for counts, ids and masks,
# and "d" for amounts. Amounts are doubles because those are exact up to 2**53 and, unlike 64-bit integers, can be
# divided four at a time. Python owns the columns and updates them in place. A mask is a column that is nonzero for the
# nodes that it marks, which for a filter are the nodes that it refuses.

from cpython cimport array
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport Py_SIZE
from libc.float cimport DBL_MAX
from libc.limits cimport INT_MAX
from libc.math cimport fabs, isfinite, log, round, sqrt
from libc.string cimport memcmp, memcpy, memset

import array

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define MOORAGE_HAS_AVX2 __builtin_cpu_supports("avx2")
    #else
    #define MOORAGE_HAS_AVX2 0
    #endif
    """
    bint MOORAGE_HAS_AVX2
    void __builtin_prefetch(const void* address) nogil


def has_avx2():
    return MOORAGE_HAS_AVX2


include "columns.pxi"
include "view.pxi"
include "usage.pxi"
include "filters.pxi"
include "resource_scores.pxi"
include "relative_scores.pxi"
include "devices.pxi"
include "stranding.pxi"
include "top_k.pxi"
include "sweep.pxi"
include "knapsack.pxi"
