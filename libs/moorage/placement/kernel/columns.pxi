# Operations on whole columns, from which plugins build their masks, and small helpers for the other parts.

cdef enum:
    # The compiler may not reorder a search for the greatest double, so it cannot vectorise one. Such a search is
    # therefore split into this many independent ones, called lanes: node i goes to lane i % LANES.
    LANES = 64

cdef array.array _INTS = array.array("i")
cdef array.array _REALS = array.array("d")


cdef inline array.array new_ints(Py_ssize_t length):
    return array.clone(_INTS, length, zero=True)


cdef inline array.array new_reals(Py_ssize_t length):
    return array.clone(_REALS, length, zero=True)


cdef array.array checked(array.array column, char typecode, Py_ssize_t length):
    """Checks a column's type and length. The loops use raw pointers, so every column must pass through here first."""
    if column is None or column.ob_descr.typecode != typecode or Py_SIZE(column) < length:
        raise ValueError(f"expected an array of at least {length} of type {chr(typecode)!r}")
    return column


cdef inline double least(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline double most(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline double whole(double value) noexcept nogil:
    """Rounds toward zero. The value must fit an int."""
    return <double><int>value


def lookup(array.array ids, array.array table):
    """A new column of table[ids[row]]. An id that is out of range reads table[0]."""
    cdef Py_ssize_t row, length = len(ids), entries = len(table)
    cdef const int* id_of = checked(ids, b"i", 0).data.as_ints
    cdef const int* values = checked(table, b"i", 1).data.as_ints
    cdef array.array result = new_ints(length)
    cdef int* out = result.data.as_ints
    with nogil:
        for row in range(length):
            out[row] = values[id_of[row] if 0 <= id_of[row] < entries else 0]
    return result


def as_reals(array.array column):
    cdef Py_ssize_t row, length = len(column)
    cdef const int* values = checked(column, b"i", 0).data.as_ints
    cdef array.array result = new_reals(length)
    cdef double* out = result.data.as_doubles
    with nogil:
        for row in range(length):
            out[row] = values[row]
    return result


cdef array.array combine(array.array a, array.array b, int a_alone, int b_alone, int together):
    cdef Py_ssize_t row, length = len(a)
    cdef const int* left = checked(a, b"i", 0).data.as_ints
    cdef const int* right = checked(b, b"i", length).data.as_ints
    cdef array.array result = new_ints(length)
    cdef int* out = result.data.as_ints
    with nogil:
        for row in range(length):
            out[row] = (together if right[row] else a_alone) if left[row] else (b_alone if right[row] else 0)
    return result


def either(a, b):
    return combine(a, b, 1, 1, 1)


def both(a, b):
    return combine(a, b, 0, 0, 1)


def unless(a, b):
    """A mask of the rows that `a` marks and `b` does not."""
    return combine(a, b, 1, 0, 0)


def below(array.array column, long long bound):
    """A mask of the rows whose value is less than `bound`. With a bound of 1, this inverts a mask."""
    cdef Py_ssize_t row, length = len(column)
    cdef const int* values = checked(column, b"i", 0).data.as_ints
    cdef array.array result = new_ints(length)
    cdef int* out = result.data.as_ints
    with nogil:
        for row in range(length):
            out[row] = values[row] < bound
    return result


def count(array.array mask):
    cdef Py_ssize_t row, length = len(mask)
    cdef const int* marked = checked(mask, b"i", 0).data.as_ints
    cdef int total = 0
    with nogil:
        for row in range(length):
            total += marked[row] != 0
    return total


def rows_of(array.array mask):
    cdef Py_ssize_t row, length = len(mask), found = 0
    cdef array.array result = new_ints(count(mask))
    cdef const int* marked = mask.data.as_ints
    cdef int* out = result.data.as_ints
    with nogil:
        for row in range(length):
            if marked[row]:
                out[found] = row
                found += 1
    return result


def named(list rows not None, list names not None):
    """The names of the given rows, in order and without repeats. It takes quadratic time, so pass only a few."""
    cdef Py_ssize_t row, earlier, found = 0
    cdef array.array distinct = new_ints(len(rows))
    cdef int* at = distinct.data.as_ints
    for row in rows:
        if not 0 <= row < len(names):
            raise IndexError(row)
        # Reading a name is usually a cache miss. Prefetching lets the misses overlap.
        __builtin_prefetch(PyList_GET_ITEM(names, row))
        at[found] = row
        earlier = 0
        while at[earlier] != row:
            earlier += 1
        found += earlier == found
    return [names[at[earlier]] for earlier in range(found)]


def add_at(array.array total, array.array rows, double value):
    """Adds `value` to `total` at each of `rows`."""
    cdef Py_ssize_t index, listed = len(rows), length = len(total)
    cdef const int* at = checked(rows, b"i", 0).data.as_ints
    cdef double* out = checked(total, b"d", 0).data.as_doubles
    with nogil:
        for index in range(listed):
            if 0 <= at[index] < length:
                out[at[index]] += value


def fill_at(array.array chosen, array.array rows, int choice, list rivals):
    """Sets chosen[row] to `choice` for each of `rows`, unless it is set already or a column in `rivals` has `choice`.

    VolumeBinding uses this to give a volume to a volume claim on the nodes where no other claim has taken it.
    """
    cdef array.array rival, open_rows = array.copy(checked(rows, b"i", 0))
    cdef Py_ssize_t index, listed = len(rows), length = len(chosen)
    cdef int* at = open_rows.data.as_ints
    cdef int* out = checked(chosen, b"i", 0).data.as_ints
    cdef const int* taken
    for rival in rivals:
        taken = checked(rival, b"i", length).data.as_ints
        with nogil:
            for index in range(listed):
                if 0 <= at[index] < length and taken[at[index]] == choice:
                    at[index] = -1
    with nogil:
        for index in range(listed):
            if 0 <= at[index] < length and not out[at[index]]:
                out[at[index]] = choice
