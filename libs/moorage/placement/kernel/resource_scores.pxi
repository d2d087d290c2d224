# Scores that look at one node alone. Each adds weight times 0..100 to a total, with kube-scheduler's rounding.
# They run on refused nodes too, since that is quicker than a branch, so nothing here may divide by zero.

cdef class Score(Reader):
    cdef int add(self, View view, double weight, double* total) except -1:
        raise NotImplementedError


cdef class Constant(Score):
    cdef readonly double points

    def __cinit__(self, double points):
        self.points = points

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef int i, count = view.count
        cdef double points = weight * self.points
        with nogil:
            for i in range(count):
                total[i] += points
        return 0


cdef class Ramp(Score):
    """0 at `low` and below, rising to 100 at `high`."""

    cdef array.array column
    cdef double low, high

    def __cinit__(self, column, double low, double high):
        self.column = self.read(column, "d")
        self.low = low
        self.high = max(high, low + 1)

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef int i, count = view.count
        cdef double low = self.low, high = self.high
        cdef const double* value = self.column.data.as_doubles
        with nogil:
            value = view.reals(value, 0)
            for i in range(count):
                total[i] += weight * whole(100 * (least(most(value[i], low), high) - low) / (high - low))
        return 0


cdef class OfDemands(Score):
    """A resource that a node does not have is left out on that node."""

    cdef list demands

    cdef int take(self, list demands) except -1:
        self.demands = [self.rely_on(<Demand?>demand) for demand in demands]
        return 0

    cdef int prepare(self, int size) except -1:
        for demand in self.demands:
            (<Demand>demand).prepare(size)
        return 0


cdef class Allocation(OfDemands):
    """The weighted mean of the share left free, or with `packing` of the share used."""

    cdef list weights
    cdef bint packing

    def __cinit__(self, list demands, list weights, bint packing):
        self.take(demands)
        self.weights = weights
        self.packing = packing

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, count = view.count
        cdef double share, amount, taken
        # One loop serves both: the part that scores is taken, or limit - taken.
        cdef double of_limit = not self.packing, of_taken = 1 if self.packing else -1
        cdef const double* used
        cdef const double* limit
        cdef double* points = view.zeroed(0)
        cdef double* shares = view.zeroed(1)
        for demand, share in zip(self.demands, self.weights):
            amount = demand.amount
            with nogil:
                used, limit = view.reals(demand.used.data.as_doubles, 0), view.reals(demand.limit.data.as_doubles, 1)
                for i in range(count):
                    taken = least(used[i] + amount, limit[i])
                    points[i] += share * whole((of_limit * limit[i] + of_taken * taken) * 100 / most(limit[i], 1))
                    shares[i] += share if limit[i] > 0 else 0
        with nogil:
            for i in range(count):
                total[i] += weight * whole(points[i] / most(shares[i], 1))
        return 0


cdef class Curve(OfDemands):
    """The rounded weighted mean of curve[percent used], over the resources for which that is not zero."""

    cdef list weights
    cdef array.array curve

    def __cinit__(self, list demands, list weights, curve):
        self.take(demands)
        self.weights = weights
        self.curve = checked(curve, "d", 101)

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, count = view.count
        cdef double share, amount, point
        cdef const double* used
        cdef const double* limit
        cdef const double* curve = self.curve.data.as_doubles
        cdef double* points = view.zeroed(0)
        cdef double* shares = view.zeroed(1)
        for demand, share in zip(self.demands, self.weights):
            amount = demand.amount
            with nogil:
                used, limit = view.reals(demand.used.data.as_doubles, 0), view.reals(demand.limit.data.as_doubles, 1)
                for i in range(count):
                    point = curve[<int>(most(least(used[i] + amount, limit[i]), 0) * 100 / most(limit[i], 1))]
                    point = point if limit[i] > 0 else 0
                    points[i] += share * point
                    shares[i] += share if point > 0 else 0
        with nogil:
            for i in range(count):
                total[i] += weight * whole(points[i] / most(shares[i], 1) + 0.5)
        return 0


cdef class Balance(OfDemands):
    """100 less the standard deviation of the shares used, in percent. The order of operations decides the rounding."""

    def __cinit__(self, list demands):
        self.take(demands)

    cdef int add(self, View view, double weight, double* total) except -1:
        if len(self.demands) == 2:
            return self.add_pair(view, weight, total, self.demands[0], self.demands[1])
        return self.add_many(view, weight, total)

    cdef int add_pair(self, View view, double weight, double* total, Demand first, Demand second) except -1:
        cdef int i, count = view.count
        cdef double* a = view.work[0]
        cdef double* b = view.work[1]
        cdef double points
        with nogil:
            shares_used(view, first, a)
            shares_used(view, second, b)
            for i in range(count):
                points = whole((1 - fabs(a[i] - b[i]) / 2) * 100)
                total[i] += weight * most(points, 100 if least(a[i], b[i]) < 0 else 0)
        return 0

    cdef int add_many(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, count = view.count
        cdef double* share = view.work[0]
        cdef double* sums = view.zeroed(1)
        cdef double* counted = view.zeroed(2)
        # The first share less the second, wherever there turn out to be only two.
        cdef double* gap = view.zeroed(3)
        cdef double* squares = view.zeroed(4)
        cdef double off, deviation
        for demand in self.demands:
            with nogil:
                shares_used(view, demand, share)
                for i in range(count):
                    gap[i] = share[i] - gap[i] if share[i] >= 0 else gap[i]
                for i in range(count):
                    sums[i] += most(share[i], 0)
                    counted[i] += 1 if share[i] >= 0 else 0
        for demand in self.demands:
            with nogil:
                shares_used(view, demand, share)
                for i in range(count):
                    off = share[i] - sums[i] / most(counted[i], 1)
                    squares[i] += off * off if share[i] >= 0 else 0
        with nogil:
            for i in range(count):
                deviation = sqrt(squares[i] / most(counted[i], 1))
                deviation = fabs(gap[i]) / 2 if counted[i] == 2 else deviation
                total[i] += weight * whole((1 - deviation) * 100)
        return 0


cdef void shares_used(View view, Demand demand, double* out) noexcept nogil:
    """From 0 to 1, or -1 where the node has none of the resource."""
    cdef int i, count = view.count
    cdef double share, amount = demand.amount
    cdef const double* used = view.reals(demand.used.data.as_doubles, 0)
    cdef const double* limit = view.reals(demand.limit.data.as_doubles, 1)
    for i in range(count):
        share = least((used[i] + amount) / most(limit[i], 1), 1)
        out[i] = share if limit[i] > 0 else -1
