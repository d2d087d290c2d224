# View is the set of nodes that a pass looks at, with its scratch buffers. Reader is the base of filters and scores.
#
# A view is either every row or a list of rows. For a list, the rows' values are first gathered into a contiguous
# buffer, so that each loop is written once and always vectorises. A `slot` argument says which buffer to use, and
# columns that are needed at the same time must use different ones.

cdef enum:
    GATHERS = 6
    WORK = 5
    CACHE_LINE = 64


cdef class View:
    cdef int size  # rows in the table
    cdef int count  # rows in view
    cdef const int* rows  # NULL when every row is in view
    cdef int* refused  # verdicts, indexed by position in the view
    cdef int* gathered_ints[GATHERS]
    cdef double* gathered_reals[GATHERS]
    cdef double* work[WORK]
    cdef double* total
    cdef list buffers

    def __cinit__(self, int size):
        cdef int slot
        self.size = size
        self.buffers = []
        self.refused = <int*>self.buffer()
        self.total = <double*>self.buffer()
        for slot in range(GATHERS):
            self.gathered_ints[slot] = <int*>self.buffer()
            self.gathered_reals[slot] = <double*>self.buffer()
        for slot in range(WORK):
            self.work[slot] = <double*>self.buffer()

    cdef void* buffer(self) except NULL:
        """Allocates a double or an int for each row, aligned so that no vector straddles two cache lines."""
        cdef array.array buffer = new_reals(self.size + 1 + CACHE_LINE // sizeof(double))
        self.buffers.append(buffer)
        return buffer.data.as_chars + -<size_t>buffer.data.as_chars % CACHE_LINE

    cdef inline void look_at(self, const int* rows, int count) noexcept nogil:
        self.rows = rows
        self.count = count

    cdef const int* ints(self, const int* column, int slot) noexcept nogil:
        cdef int i
        cdef int* out = self.gathered_ints[slot]
        if self.rows == NULL:
            return column
        for i in range(self.count):
            out[i] = column[self.rows[i]]
        return out

    cdef const double* reals(self, const double* column, int slot) noexcept nogil:
        cdef int i
        cdef double* out = self.gathered_reals[slot]
        if self.rows == NULL:
            return column
        for i in range(self.count):
            out[i] = column[self.rows[i]]
        return out

    cdef double* zeroed(self, int slot) noexcept nogil:
        memset(self.work[slot], 0, self.count * sizeof(double))
        return self.work[slot]


cdef class Reader:
    """Anything that reads columns. It tracks the shortest, so that a Sweep can check all lengths with one test."""

    cdef Py_ssize_t length  # of the shortest column read

    def __cinit__(self):
        self.length = INT_MAX

    cdef array.array read(self, column, char typecode):
        self.length = min(self.length, Py_SIZE(checked(column, typecode, 0)))
        return column

    cdef Reader rely_on(self, Reader other):
        if other is None:
            raise TypeError("expected a kernel object")
        self.length = min(self.length, other.length)
        return other

    cdef int prepare(self, View view) except -1:
        """Recomputes whatever is derived from the columns. It is called before each use, since the columns change."""
        return 0
