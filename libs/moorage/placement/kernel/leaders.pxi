# Picks the few greatest of many totals.

cdef enum:
    MAX_OFFERED = 32


cdef struct Leaders:
    int count
    # Greatest first.
    int at[MAX_OFFERED]
    double values[MAX_OFFERED]


cdef Leaders greatest(const double* totals, int count, int wanted) noexcept nogil:
    """Leaves out totals of -1 or less. The n greatest are all in the n lanes that have the greatest peaks."""
    cdef double peaks[LANES]
    cdef Leaders lanes, best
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


cdef inline double enter(Leaders* leaders, int wanted, int index, double value) noexcept nogil:
    """Pushes out the last, if there are enough already. Returns what the next one has to reach."""
    cdef int place = min(leaders.count, wanted - 1)
    while place > 0 and leaders.values[place - 1] < value:
        leaders.at[place], leaders.values[place] = leaders.at[place - 1], leaders.values[place - 1]
        place -= 1
    leaders.at[place], leaders.values[place] = index, value
    leaders.count = min(leaders.count + 1, wanted)
    return leaders.values[wanted - 1] if leaders.count == wanted else -1
