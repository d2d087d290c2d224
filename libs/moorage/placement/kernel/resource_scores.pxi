# The Score base class, and the scores that depend on one node alone. Each adds its weight times 0 to 100 points to the
# node's total, and rounds as kube-scheduler does.
#
# Scores run on refused nodes too, since that is quicker than a branch. So nothing here may divide by zero.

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
    """Scores a column's value: 0 at `low` and below, rising in a straight line to 100 at `high`."""

    cdef array.array column
    cdef double low, high

    def __cinit__(self, column, double low, double high):
        self.column = self.read(column, b"d")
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


cdef inline double divisor(double limit) noexcept nogil:
    """Makes `limit` safe to divide by. Adding 1e-30 changes no whole number but zero, and is quicker than a test."""
    return limit + 1e-30


cdef inline double share_of(double used, double limit) noexcept nogil:
    return least(used / divisor(limit), 1)


cdef inline double allocated(double used, double limit, bint packing) noexcept nogil:
    """The whole percentage left free, or with `packing` the whole percentage used. It is 0 if the limit is 0."""
    cdef double taken = least(used, limit)
    return whole((taken if packing else limit - taken) * 100 / divisor(limit))


cdef class OfDemands(Score):
    """The base of the scores over several resources. A resource that a node lacks is left out of that node's score."""

    cdef list demands

    cdef int take(self, list demands) except -1:
        self.demands = [self.rely_on(<Demand?>demand) for demand in demands]
        return 0

    cdef int prepare(self, View view) except -1:
        for demand in self.demands:
            (<Demand>demand).prepare(view)
        return 0


cdef class Allocation(OfDemands):
    """LeastAllocated: the weighted mean of the shares left free. With `packing`, MostAllocated: of the shares used."""

    cdef list weights
    cdef bint packing

    def __cinit__(self, list demands, list weights, bint packing):
        self.take(demands)
        self.weights = weights
        self.packing = packing

    cdef int add(self, View view, double weight, double* total) except -1:
        if len(self.demands) == 2:
            return self.add_pair(view, weight, total, self.demands[0], self.demands[1])
        return self.add_many(view, weight, total)

    cdef int add_pair(self, View view, double weight, double* total, Demand first, Demand second) except -1:
        """Fast path. Scores two resources, usually CPU and memory, in one pass."""
        cdef int i, count = view.count
        cdef bint packing = self.packing
        cdef double share_a = self.weights[0], share_b = self.weights[1], points, scale
        cdef double per_a = 1 / share_a, per_b = 1 / share_b, per_both = 1 / (share_a + share_b)
        cdef Columns a, b
        with nogil:
            a, b = columns_of(view, first, 0), columns_of(view, second, 2)
            for i in range(count):
                points = share_a * allocated(a.used[i] + a.amount, a.limit[i], packing)
                points += share_b * allocated(b.used[i] + b.amount, b.limit[i], packing)
                scale = per_both if b.limit[i] > 0 else per_a
                scale = scale if a.limit[i] > 0 else per_b
                # Multiplying by a reciprocal is quicker than dividing, but may fall just short of a whole number.
                # Points and weights are small whole numbers, so adding 0.5 first gives the result of integer division.
                total[i] += weight * whole((points + 0.5) * scale)
        return 0

    cdef int add_many(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, count = view.count
        cdef bint packing = self.packing
        cdef double share, amount
        cdef const double* used
        cdef const double* limit
        cdef double* points = view.zeroed(0)
        cdef double* shares = view.zeroed(1)
        for demand, share in zip(self.demands, self.weights):
            amount = demand.amount
            with nogil:
                used, limit = view.reals(demand.used.data.as_doubles, 0), view.reals(demand.limit.data.as_doubles, 1)
                for i in range(count):
                    points[i] += share * allocated(used[i] + amount, limit[i], packing)
                    shares[i] += share if limit[i] > 0 else 0
        with nogil:
            for i in range(count):
                total[i] += weight * whole(points[i] / most(shares[i], 1))
        return 0


cdef class Curve(OfDemands):
    """RequestedToCapacityRatio: the rounded weighted mean of curve[percent used], leaving out resources that get 0."""

    cdef list weights
    cdef array.array curve

    def __cinit__(self, list demands, list weights, curve):
        self.take(demands)
        self.weights = weights
        self.curve = checked(curve, b"d", 101)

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
    """BalancedAllocation: 100 minus the standard deviation of the shares used, in percent.

    Keep the order of the floating-point operations: it is kube-scheduler's, and it decides how the score rounds.
    """

    def __cinit__(self, list demands):
        self.take(demands)

    cdef int add(self, View view, double weight, double* total) except -1:
        if len(self.demands) == 2:
            return self.add_pair(view, weight, total, self.demands[0], self.demands[1])
        return self.add_many(view, weight, total)

    cdef int add_pair(self, View view, double weight, double* total, Demand first, Demand second) except -1:
        cdef int i, count = view.count
        cdef double gap
        cdef Columns a, b
        with nogil:
            a, b = columns_of(view, first, 0), columns_of(view, second, 2)
            for i in range(count):
                gap = share_of(a.used[i] + a.amount, a.limit[i]) - share_of(b.used[i] + b.amount, b.limit[i])
                # The gap must be 0 on a node that lacks either resource. The product of the limits is then 0, and is
                # otherwise at least 1, which the gap never exceeds. So this needs no branch.
                gap = least(fabs(gap), a.limit[i] * b.limit[i])
                total[i] += weight * whole((1 - gap / 2) * 100)
        return 0

    cdef int add_many(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, count = view.count
        cdef double* share = view.work[0]
        cdef double* sums = view.zeroed(1)
        cdef double* counted = view.zeroed(2)
        # On a node that has just two of the resources, this ends up as the difference of their shares. kube-scheduler
        # uses half of that as the deviation, which rounds differently from the general formula.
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
    """Writes each node's share used with the pod added, from 0 to 1, or -1 if the node has none of the resource."""
    cdef int i, count = view.count
    cdef double share, amount = demand.amount
    cdef const double* used = view.reals(demand.used.data.as_doubles, 0)
    cdef const double* limit = view.reals(demand.limit.data.as_doubles, 1)
    for i in range(count):
        share = share_of(used[i] + amount, limit[i])
        out[i] = share if limit[i] > 0 else -1
