# Finds the few highest totals among many, without sorting them all.

cdef enum:
    MAX_BEST = 32


cdef struct TopK:
    int count
    # The indexes and their totals, highest first.
    int at[MAX_BEST]
    double values[MAX_BEST]


cdef TopK greatest(const double* totals, int count, int wanted) noexcept nogil:
    """The `wanted` highest totals. A total of -1 or less belongs to a refused node, and is left out.

    One vectorised pass finds the peak of each lane. The n highest totals must lie in the n lanes with the highest
    peaks, so only those lanes are then searched.
    """
    cdef double peaks[LANES]
    cdef TopK lanes, best
    cdef Py_ssize_t i, turn, lane, place
    cdef double bar = -1
    for lane in range(LANES):
        peaks[lane] = bar
    for turn in range((count + LANES - 1) // LANES):
        for lane in range(min(count - turn * LANES, LANES)):
            peaks[lane] = most(peaks[lane], totals[turn * LANES + lane])
    lanes.count = best.count = 0
    for lane in range(LANES):
        if peaks[lane] > bar:
            bar = enter(&lanes, wanted, lane, peaks[lane])
    for place in range(lanes.count):
        i = lanes.at[place]
        while i < count:
            if totals[i] >= bar and totals[i] > -1:
                bar = most(bar, enter(&best, wanted, i, totals[i]))
            i += LANES
    return best


cdef inline double enter(TopK* top, int wanted, int index, double value) noexcept nogil:
    """Inserts a value in order, dropping the lowest if the list is full. Returns what the next value must reach."""
    cdef int place = min(top.count, wanted - 1)
    while place > 0 and top.values[place - 1] < value:
        top.at[place], top.values[place] = top.at[place - 1], top.values[place - 1]
        place -= 1
    top.at[place], top.values[place] = index, value
    top.count = min(top.count + 1, wanted)
    return top.values[wanted - 1] if top.count == wanted else -1
