# Devices: what is left of each, and how many pods each node has the devices for.
#
# A node's *site* is the list of the Stocks that it reaches. `stamps` has a number for each row that rises whenever
# anything on its site changes, so what is worked out for a row is kept until then.

cdef enum:
    # No count of pods or of shares is taken further than this.
    MANY = 1 << 16

# Fractions of a device are whole multiples of 1 / WHOLE, so that adding and subtracting them is exact.
cdef double WHOLE = 1 << 20


cdef inline long long minus(long long left, long long amount, int sign) noexcept:
    """It wraps around instead of overflowing, so the opposite sign always undoes it."""
    return <long long>(<unsigned long long>left - <unsigned long long>amount * <unsigned long long><long long>sign)


cdef class Counter:
    """One of a pool's shared counters."""

    cdef readonly long long left, total

    def __cinit__(self, long long total):
        self.left = self.total = total


cdef class Stock:
    """What is left of one device. Devices with the same `model` charge any request alike."""

    cdef readonly int index, model
    cdef readonly bint shared, local
    # How many allocations it has, and how many of those take it whole.
    cdef readonly int users, whole
    cdef readonly array.array left, total, draws
    cdef readonly tuple counters
    # Itself, and the devices that draw on a counter that it draws on.
    cdef public tuple siblings
    # The part of a whole device that it is. That is less than 1 for a partition.
    cdef double size
    # Scratch values for `Stranding`.
    cdef unsigned long long matched
    cdef double cost

    def __init__(self, int index, int model, bint shared, bint local, capacities, counters, draws, double size):
        self.index, self.model, self.shared, self.local, self.size = index, model, shared, local, size
        self.total, self.left = array.array("q", capacities), array.array("q", capacities)
        self.counters = tuple([<Counter?>each for each in counters])
        self.draws = checked(array.array("q", draws), b"q", len(self.counters))
        self.siblings = ()

    cpdef int take(self, array.array amounts, int sign) except -1:
        """Allocates it (`sign` 1) or undoes that (-1). `amounts` are a share's, and None takes it whole."""
        cdef Py_ssize_t i
        cdef Counter counter
        cdef long long* left = self.left.data.as_longlongs
        if amounts is None or not self.shared:
            self.whole += sign
        else:
            checked(amounts, b"q", Py_SIZE(self.left))
            for i in range(Py_SIZE(self.left)):
                left[i] = minus(left[i], amounts.data.as_longlongs[i], sign)
        if self.users == 0 or self.users + sign == 0:
            for i in range(len(self.counters)):
                counter = <Counter>self.counters[i]
                counter.left = minus(counter.left, self.draws.data.as_longlongs[i], sign)
        self.users += sign
        return 0

    cpdef int room(self, array.array amounts, bint empty=False) except -1:
        """How many more times it can be allocated so. With `empty`, as if nothing were allocated."""
        cdef Py_ssize_t i
        cdef long long amount, times = MANY
        cdef const long long* left = (self.total if empty else self.left).data.as_longlongs
        if not (empty or self.is_open()):
            return 0
        if not self.shared:
            return 1
        checked(amounts, b"q", Py_SIZE(self.left))
        for i in range(Py_SIZE(self.left)):
            amount = amounts.data.as_longlongs[i]
            if left[i] < amount:
                return 0
            if amount > 0:
                times = min(times, left[i] // amount)
        return <int>times

    cdef bint is_open(self) noexcept:
        cdef Py_ssize_t i
        if self.whole:
            return False
        for i in range(0 if self.users else len(self.counters)):
            if (<Counter>self.counters[i]).left < self.draws.data.as_longlongs[i]:
                return False
        return True

    cpdef double idle(self) noexcept:
        """The part of a whole device that it could still give, by its scarcest capacity."""
        cdef Py_ssize_t i
        cdef double part = 1
        if not self.is_open():
            return 0
        for i in range(Py_SIZE(self.left) if self.shared else 0):
            if self.total.data.as_longlongs[i] > 0:
                part = least(part, <double>self.left.data.as_longlongs[i] / self.total.data.as_longlongs[i])
        return whole(most(part, 0) * self.size * WHOLE + 0.5)

    cdef double bite(self, array.array amounts) noexcept:
        """The part of a whole device that one allocation takes."""
        cdef Py_ssize_t i
        cdef double part = 0 if self.shared else 1
        for i in range(Py_SIZE(self.left) if self.shared else 0):
            if self.total.data.as_longlongs[i] > 0:
                part = most(part, <double>amounts.data.as_longlongs[i] / self.total.data.as_longlongs[i])
        return whole(least(part, 1) * self.size * WHOLE + 0.5)


cdef class Want:
    """One option of a request.

    `selected` has a nonzero byte at the index of each Stock that passes its selectors. `charge` is called once for each
    model, and gives the amounts that it takes of such a device, or None if that cannot serve it. It asks for nothing on
    the nodes that `exempt` marks.
    """

    cdef readonly int count
    cdef readonly bint admin
    cdef array.array selected, exempt, last_amounts
    cdef object charge
    cdef dict by_model
    cdef int last_model

    def __init__(self, selected, charge, int count, bint admin, exempt):
        self.selected = checked(selected, b"b", 0)
        self.exempt = None if exempt is None else checked(exempt, b"i", 0)
        self.charge, self.count, self.admin = charge, max(count, 1), admin
        self.by_model = {}
        self.last_model = -1

    cpdef array.array amounts(self, Stock stock):
        """What it would take of the device. None if the device does not suit it."""
        if not (0 <= stock.index < Py_SIZE(self.selected) and self.selected.data.as_schars[stock.index]):
            return None
        if stock.model != self.last_model:
            if stock.model not in self.by_model:
                found = self.charge(stock)
                self.by_model[stock.model] = (
                    None if found is None else checked(array.array("q", found), b"q", Py_SIZE(stock.left))
                )
            self.last_amounts, self.last_model = self.by_model[stock.model], stock.model
        return self.last_amounts

    cpdef bint is_exempt(self, int row) noexcept:
        return self.exempt is not None and 0 <= row < Py_SIZE(self.exempt) and self.exempt.data.as_ints[row] != 0

    cpdef int room(self, Stock stock, bint empty=False) except -1:
        cdef array.array amounts = self.amounts(stock)
        return 0 if amounts is None else MANY if self.admin else stock.room(amounts, empty)

    cpdef int times(self, list site, bint empty=False) except -1:
        """How often the site could meet it, if no two devices drew on one counter. Each time takes distinct devices."""
        cdef long long total, times = MANY
        while True:
            total = 0
            for stock in site:
                total += min(self.room(<Stock?>stock, empty), times)
            if total >= times * self.count:
                return <int>times
            times = total // self.count
            if self.count == 1 or times == 0:
                return <int>times


cdef class Rooms(Reader):
    """For each node, how many pods with some requests it has the devices for.

    Each of the `requests` is a list of Wants, of which one must be met. Those of `once` serve all the pods together.
    Counting devices gives an upper bound, which is exact if the requests are `plain` and do not meet on a device or a
    counter. Otherwise `search(row, low, high)` is asked for the most pods that fit, between those two. It is also asked
    for a node that is `loose`, where other pods' devices may be chosen again. With no `search`, the bound is for empty
    nodes.
    """

    cdef list sites, requests, once
    cdef array.array stamps, loose, seen, low, high, ever
    cdef object search
    cdef bint plain

    def __cinit__(self, list sites, stamps, loose, list requests, list once, bint plain, search, ints, reals):
        self.sites, self.requests, self.once, self.plain, self.search = sites, requests, once, plain, search
        self.stamps, self.loose = checked(stamps, b"d", 0), checked(loose, b"i", 0)
        self.seen = checked(reals(-1), b"d", 0)
        self.low, self.high, self.ever = [checked(ints(), b"i", 0) for _ in range(3)]

    cdef int prepare(self, View view) except -1:
        return self.check(view.size - 1) if view.size else 0

    cdef int check(self, int row) except -1:
        """Its columns grow with the table, so their lengths are checked at each use."""
        if not 0 <= row < min(len(self.sites), Py_SIZE(self.stamps), Py_SIZE(self.loose), Py_SIZE(self.seen)):
            raise IndexError(row)
        if row >= min(Py_SIZE(self.low), Py_SIZE(self.high), Py_SIZE(self.ever)):
            raise IndexError(row)
        return 0

    def at(self, int row, int limit):
        """The number of pods for one node, up to `limit`."""
        self.check(row)
        return self.pods(row, limit)

    cdef inline int pods(self, int row, int limit) except -1:
        cdef int found, high
        if self.seen.data.as_doubles[row] != self.stamps.data.as_doubles[row]:
            self.bound(row)
        high = min(self.high.data.as_ints[row], limit)
        if self.low.data.as_ints[row] < high:
            found = self.search(row, self.low.data.as_ints[row], high)
            self.low.data.as_ints[row] = found
            if found < high:
                self.high.data.as_ints[row] = found
        return min(self.low.data.as_ints[row], limit)

    cdef int bound(self, int row) except -1:
        cdef list site = self.sites[row]
        cdef int ever = self.counted(site, row, True)
        cdef int high = self.counted(site, row, False) if ever and self.search is not None else ever
        cdef int low = high if self.search is None or not high else min(high, self.certain(site, row))
        self.ever.data.as_ints[row] = ever
        self.low.data.as_ints[row] = low
        self.high.data.as_ints[row] = ever if self.loose.data.as_ints[row] else high
        self.seen.data.as_doubles[row] = self.stamps.data.as_doubles[row]
        return 0

    cdef int counted(self, list site, int row, bint empty) except -1:
        cdef int fewest = MANY
        for options in self.once:
            if not options_times(options, site, row, empty):
                return 0
        for options in self.requests:
            fewest = min(fewest, options_times(options, site, row, empty))
        return fewest

    cdef int certain(self, list site, int row) except -1:
        """Up to how many pods the count can be trusted."""
        cdef Stock stock
        cdef Want want
        cdef list requests = self.requests + self.once if self.once else self.requests
        cdef int rivals, asked = 0
        cdef bint counters = False
        if not self.plain:
            return 0
        for stock in site:
            rivals = 0
            for options in requests:
                want = options[0]
                if not (want.admin or want.is_exempt(row)) and want.room(stock):
                    rivals += 1
                    counters |= len(stock.counters) > 0
            if rivals > 1:
                return 0
        for options in requests:
            asked += (<Want>options[0]).count
        return MANY if not counters else asked == 1


cdef int options_times(list options, list site, int row, bint empty) except -1:
    cdef Want want
    cdef int times = 0
    for want in options:
        times += MANY if want.is_exempt(row) else want.times(site, empty)
    return min(times, MANY)


cdef class NoDevices(Filter):
    """Refuses the nodes that lack the devices for one pod. The verdict is HOPELESS if even all free would not do.

    A node that is refused already is not searched.
    """

    cdef readonly Rooms rooms

    def __cinit__(self, reason, Rooms rooms not None):
        self.describe(reason)
        self.rooms = rooms

    cdef int prepare(self, View view) except -1:
        return self.rooms.prepare(view)

    cdef int mark(self, View view, int* out) except -1:
        cdef int i, row
        cdef Rooms rooms = self.rooms
        for i in range(view.count):
            row = i if view.rows == NULL else view.rows[i]
            if not (view.refused[i] or rooms.pods(row, 1)):
                out[i] |= REFUSED if rooms.ever.data.as_ints[row] else REFUSED | HOPELESS
        return 0
