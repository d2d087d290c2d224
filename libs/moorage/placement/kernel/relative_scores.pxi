# The scores that are normalised: a node's points depend on how it compares with the other feasible nodes in view.

cdef struct Extent:
    double low
    double high


cdef Extent extent(const double* raw, const int* out, int count) noexcept nogil:
    """The least and greatest values of `raw`, over the nodes at which `out` is zero."""
    cdef double low[LANES]
    cdef double high[LANES]
    cdef double value, away
    cdef Py_ssize_t turn, lane
    cdef Extent span = Extent(NO_LIMIT, -NO_LIMIT)
    for lane in range(LANES):
        low[lane], high[lane] = span.low, span.high
    for turn in range((count + LANES - 1) // LANES):
        for lane in range(min(count - turn * LANES, LANES)):
            value, away = raw[turn * LANES + lane], (out[turn * LANES + lane] != 0) * NO_LIMIT
            low[lane] = least(low[lane], value + away)
            high[lane] = most(high[lane], value - away)
    for lane in range(LANES):
        span = Extent(least(span.low, low[lane]), most(span.high, high[lane]))
    return span


cdef class Proportion(Score):
    """Scores each node by its value as a percentage of the greatest, or with `reverse` by 100 minus that."""

    cdef array.array column
    cdef bint reverse

    def __cinit__(self, column, bint reverse):
        self.column = self.read(column, b"d")
        self.reverse = reverse

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef int i, count = view.count
        cdef double high, base = 100 if self.reverse else 0, sign = -1 if self.reverse else 1
        cdef const double* raw = self.column.data.as_doubles
        with nogil:
            raw = view.reals(raw, 0)
            high = most(extent(raw, view.refused, count).high, 1)
            for i in range(count):
                total[i] += weight * (base + sign * whole(100 * least(raw[i], high) / high))
        return 0


cdef class OfDomains(Score):
    # Pairs of a DomainCounts and a number, whose meaning depends on the subclass.
    cdef list terms

    cdef int take(self, list terms) except -1:
        self.terms = [(self.rely_on(<DomainCounts?>pods), number) for pods, number in terms]
        return 0

    cdef int prepare(self, View view) except -1:
        for pods, _ in self.terms:
            (<DomainCounts>pods).prepare(view)
        return 0


cdef class PodAffinity(OfDomains):
    """The InterPodAffinity score. Each term's number is its weight.

    A node's raw score is the sum, over the terms, of the weight times the pods in the node's domain. That is then
    scaled from 0 for the worst node to 100 for the best.
    """

    def __cinit__(self, list terms):
        self.take(terms)

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef DomainCounts pods
        cdef int i, count = view.count
        cdef double pull
        cdef double* raw = view.zeroed(0)
        cdef const int* near
        cdef Extent span
        for pods, pull in self.terms:
            if pods.total:
                with nogil:
                    near = pods.around(view, view.ints(pods.domains.data.as_ints, 0), 1)
                    for i in range(count):
                        raw[i] += pull * near[i]
        with nogil:
            span = extent(raw, view.refused, count)
            for i in range(count if span.high > span.low else 0):
                total[i] += weight * whole(
                    100 * ((least(most(raw[i], span.low), span.high) - span.low) / (span.high - span.low))
                )
        return 0


cdef class TopologySpread(OfDomains):
    """The PodTopologySpread score, which favours nodes whose domains have few pods. Each term's number is its maxSkew.

    In the terms marked `by_node`, every node is a domain of its own. Nodes that are `ignored` get no points.
    """

    cdef list by_node
    cdef array.array ignored

    def __cinit__(self, list terms, list by_node, ignored):
        self.take(terms)
        self.by_node = by_node
        self.ignored = self.read(ignored, b"i")

    cdef int prepare(self, View view) except -1:
        for (pods, _), by_node in zip(self.terms, self.by_node):
            if not by_node:
                (<DomainCounts>pods).prepare(view)
        return 0

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef DomainCounts pods
        cdef int i, max_skew, count = view.count
        cdef bint by_node
        cdef double* raw = view.zeroed(0)
        cdef int* out = <int*>view.work[1]
        cdef const int* ignored = self.ignored.data.as_ints
        cdef Extent span
        cdef double points, low, high, scale, floor
        with nogil:
            ignored = view.ints(ignored, 0)
            for i in range(count):
                out[i] = view.refused[i] | ignored[i]
        for (pods, max_skew), by_node in zip(self.terms, self.by_node):
            add_crowding(view, pods, max_skew, by_node, out, raw)
        with nogil:
            for i in range(count):
                raw[i] = whole(least(raw[i] + 0.5, INT_MAX))
            span = extent(raw, out, count)
            low, high, scale = span.low, span.high, most(span.high, 1)
            floor = 0 if high > 0 else 100
            for i in range(count if high >= low else 0):
                points = floor + whole(100 * (high + low - least(most(raw[i], low), high)) / scale)
                total[i] += (weight - weight * (out[i] != 0)) * points
        return 0


cdef int add_crowding(View view, DomainCounts pods, int max_skew, bint by_node, const int* out, double* raw) except -1:
    """Adds one term's raw score to `raw`: pods in the node's domain * log(domains + 2) + maxSkew - 1.

    Only the domains of nodes at which `out` is zero are counted. A node that lacks the label gets nothing added.
    """
    cdef int domain_count = pods.domain_count
    cdef array.array seen = new_ints(0 if by_node else domain_count)
    cdef int* is_seen = seen.data.as_ints
    cdef int i, domains = 0, unlabelled = 0, count = view.count
    cdef const int* domain
    cdef const int* near
    cdef double scale, crowding
    with nogil:
        domain = view.ints(pods.domains.data.as_ints, 0)
        if by_node:
            near = view.ints(pods.counts.data.as_ints, 1)
            for i in range(count):
                domains += out[i] == 0
        else:
            near = pods.around(view, domain, 1)
            for i in range(count):
                if 0 < domain[i] < domain_count and not is_seen[domain[i]] and not out[i]:
                    is_seen[domain[i]] = 1
                    domains += 1
                    if domains == domain_count - 1:
                        break
            for i in range(count):
                unlabelled |= (domain[i] | out[i]) == 0
        scale = log(domains + unlabelled + 2)
        for i in range(count):
            crowding = near[i] * scale + (max_skew - 1)
            raw[i] += crowding * (domain[i] != 0)
    return 0


cdef class Ranking(Score):
    """Scales a policy's numbers, from 1 for the least to 100 for the greatest. NaN and infinities get 0."""

    cdef array.array column

    def __cinit__(self, column):
        self.column = self.read(column, b"d")

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef int i, count = view.count
        cdef double low = DBL_MAX, high = -DBL_MAX
        cdef const double* raw = self.column.data.as_doubles
        with nogil:
            raw = view.reals(raw, 0)
            # The values are halved, so that the difference between two of them cannot overflow.
            for i in range(count):
                if isfinite(raw[i]) and not view.refused[i]:
                    low, high = least(low, raw[i] / 2), most(high, raw[i] / 2)
            for i in range(count):
                if raw[i] / 2 == high:
                    total[i] += weight * 100
                elif low <= raw[i] / 2 < high:
                    total[i] += weight * least(1 + whole(99 * ((raw[i] / 2 - low) / (high - low))), 99)
        return 0


cdef class BestFit(OfDemands):
    """Gives 100 to the nodes with the least free of the demanded resources, and the rest 50 less 5 for each one more.

    The gap lets a modest weight make the best fit win, however close the next is. Of two nodes with as much free, one
    that is partly used is the better fit. A node that cannot meet the demands gets 0.

    `stated` are pairs of a Score and a weight that count for more than this score. Only the nodes with their highest
    sum are compared, and the others get 0. If all nodes fit equally well they all get 100, whatever `stated` says.
    """

    cdef list stated

    def __cinit__(self, list demands, list stated):
        if not demands:
            raise ValueError("expected at least one demand")
        self.take(demands)
        self.stated = [(self.rely_on(<Score?>score), weight) for score, weight in stated if type(score) is not Constant]

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, count = view.count
        # What each node has free, or NO_LIMIT if it is to get no points. The stated scores overwrite the
        # view's buffers, so with them this needs one of its own.
        cdef array.array own = new_reals(count) if self.stated else None
        cdef double* free = view.work[0] if own is None else own.data.as_doubles
        # An unused resource counts as this much more free. In all it is less than one, so it only breaks ties.
        cdef double unused = 0.5 / len(self.demands)
        cdef double more, last, lead = 50 * weight, low = NO_LIMIT
        cdef bint first = True
        for demand in self.demands:
            with nogil:
                low = add_free(view, demand, unused, first, free)
            first = False
        if self.stated and low < extent(free, view.refused, count).high:
            give_way(view, self.stated, free)
            low = extent(free, view.refused, count).low
        with nogil:
            last = low + 10
            for i in range(count if low < NO_LIMIT else 0):
                # Limiting the points to 0 instead would make the compiler branch, and the loop would not vectorise.
                more = least(free[i], last) - low
                total[i] += weight * whole(50 - 5 * more) + (lead if more == 0 else 0)
        return 0


cdef int give_way(View view, list scores, double* free) except -1:
    """Rules out the nodes that fall short of the highest sum of the stated scores."""
    cdef Score score
    cdef int i, count = view.count
    cdef array.array sums = new_reals(count)
    cdef double* stated = sums.data.as_doubles
    cdef double weight, highest, never = NO_LIMIT
    for score, weight in scores:
        score.prepare(view)
        score.add(view, weight, stated)
    with nogil:
        highest = extent(stated, view.refused, count).high
        for i in range(count):
            free[i] = never if stated[i] < highest else free[i]
    return 0


cdef double add_free(View view, Demand demand, double unused, bint first, double* free) noexcept nogil:
    """Adds what each node has free to `free`, which the `first` demand overwrites, and returns the least sum.

    A node that is refused or has too little gets NO_LIMIT. Finding the least here saves a pass over the nodes.
    """
    cdef Columns of = columns_of(view, demand, 0)
    cdef const int* refused = view.refused
    cdef double lows[LANES]
    cdef double left, never = NO_LIMIT, low = NO_LIMIT
    cdef Py_ssize_t i, turn, lane, count = view.count
    for lane in range(LANES):
        lows[lane] = never
    for turn in range((count + LANES - 1) // LANES):
        for lane in range(min(count - turn * LANES, LANES)):
            i = turn * LANES + lane
            left = of.limit[i] - of.used[i]
            left = never if left - refused[i] * never < of.amount else left
            left += unused if of.used[i] == 0 else 0
            free[i] = left if first else least(free[i] + left, never)
            lows[lane] = least(lows[lane], free[i])
    for lane in range(LANES):
        low = least(low, lows[lane])
    return low
