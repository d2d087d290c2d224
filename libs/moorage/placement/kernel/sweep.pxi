# Sweep, the kernel's entry point, which runs filters and scores over the node table.

cdef enum:
    # A spare node is the best of a group of nodes, and this is the largest group.
    MAX_GROUP = 128
    # A sample is filtered at least this many nodes at a time.
    STRIDE = 64


cdef class Sweep:
    """Runs filters and scores over a table of `size` rows, of which those marked in `absent` have no node.

    Call `narrow` or `narrow_to_sample` to find the feasible nodes, and then `best` or `points` to score them. `accepts`
    and `diagnose` use the same buffers, so they discard that result.
    """

    cdef View view
    cdef array.array absent, sample
    # How many rows the last `narrow` or `narrow_to_sample` found feasible, and how many it looked at.
    cdef readonly int feasible, examined

    def __cinit__(self, int size, absent):
        self.view = View(size)
        self.absent = checked(absent, b"i", size)
        self.sample = new_ints(size)

    def accepts(self, list filters, int row):
        if not 0 <= row < self.view.size:
            raise IndexError(row)
        self.prepare(filters)
        self.screen(filters, &row, 1)
        self.view.look_at(NULL, 0)
        return not self.view.refused[0]

    def narrow(self, list filters):
        """Finds all the feasible nodes."""
        cdef int i, feasible = 0, size = self.view.size
        cdef const int* refused = self.view.refused
        self.prepare(filters)
        self.screen(filters, NULL, size)
        with nogil:
            for i in range(size):
                feasible += refused[i] == 0
        self.feasible, self.examined = feasible, size

    def narrow_to_sample(self, list filters, array.array order, int start, int want):
        """Walks the rows in `order` from `start`, wrapping round, until it finds `want` feasible nodes or has seen all.
        """
        cdef int i, stride, found = 0, examined = 0, length = len(order)
        cdef const int* rows = checked(order, b"i", 0).data.as_ints
        cdef const int* refused = self.view.refused
        cdef int* sample = self.sample.data.as_ints
        if length > self.view.size or not 0 <= start < max(length, 1):
            raise IndexError(start)
        self.prepare(filters)
        while found < want and examined < length:
            stride = min(max(want - found, STRIDE), length - start, length - examined)
            for i in range(stride):
                if not 0 <= rows[start + i] < self.view.size:
                    raise IndexError(rows[start + i])
            self.screen(filters, rows + start, stride)
            with nogil:
                for i in range(stride):
                    if found < want:
                        sample[found] = rows[start + i]
                        found += refused[i] == 0
                        examined += 1
            start = (start + stride) % length
        self.view.look_at(sample, found)
        memset(self.view.refused, 0, found * sizeof(int))
        self.feasible, self.examined = found, examined

    def best(self, scores, int wanted, unsigned int seed):
        """Up to `wanted` feasible rows, best first. `scores` are pairs of a Score and a weight; `seed` breaks ties."""
        cdef View view = self.view
        cdef int i, place, count = view.count
        cdef double* total = view.total
        cdef const int* refused = view.refused
        cdef TopK best
        with nogil:
            for i in range(count):
                total[i] = jitter(i, seed) - refused[i] * NO_LIMIT
        for score, weight in scores:
            if type(score) is not Constant:
                self.rate(score, weight, total)
        with nogil:
            best = greatest(total, count, max(min(wanted, MAX_BEST), 1))
        return [best.at[place] if view.rows == NULL else view.rows[best.at[place]] for place in range(best.count)]

    def ranking(self):
        """Every feasible row, best first. Call `narrow` and `best` first."""
        cdef View view = self.view
        cdef int i
        return [row for _, row in sorted([(-view.total[i], i) for i in range(view.count) if not view.refused[i]])]

    def copies(self, list filters, int limit):
        """A column of how many such pods each node has the resources and devices for, up to `limit`, and its sum.

        A node that any of the filters refuses takes none.
        """
        cdef int i, size = self.view.size
        cdef long long total = 0
        cdef array.array result = new_ints(size)
        cdef int* out = result.data.as_ints
        cdef const int* refused = self.view.refused
        cdef Columns of
        self.narrow(filters)
        with nogil:
            for i in range(size):
                out[i] = 0 if refused[i] else limit
        for each in filters:
            if type(each) is Insufficient and (<Insufficient>each).demand.amount > 0:
                of = columns_of(self.view, (<Insufficient>each).demand, 0)
                with nogil:
                    for i in range(size):
                        out[i] = <int>least(most(of.limit[i] - of.used[i], 0) / of.amount, out[i])
        for each in filters:
            if type(each) is NoDevices:
                for i in range(size):
                    if out[i] > 1:
                        out[i] = (<NoDevices>each).rooms.pods(i, out[i])
        with nogil:
            for i in range(size):
                total += out[i]
        return result, total

    def spares(self, int passed, unsigned int seed):
        """Rows that rank about `passed`th, twice as far down, and so on, then one near the bottom. Call `best` first.

        Among n feasible nodes, the best of a group of n / k ranks about kth. So this takes the best of ever smaller
        groups, which needs no sort and looks at few nodes.
        """
        cdef View view = self.view
        cdef int top, left, bottom = -1, count = view.count, group = min(self.feasible // max(passed, 2), MAX_GROUP)
        cdef int i = seed % max(count, 1)
        cdef double high, low = DBL_MAX
        found = []
        while group:
            top, high, left = -1, -DBL_MAX, group
            while left:
                if not view.refused[i]:
                    left -= 1
                    if view.total[i] > high:
                        top, high = i, view.total[i]
                    if view.total[i] < low:
                        bottom, low = i, view.total[i]
                i = i + 1 if i + 1 < count else 0
            found.append(top)
            group //= 2
        if found:
            found.append(bottom)
        return found if view.rows == NULL else [view.rows[i] for i in found]

    def points(self, Score score, double weight):
        """The weighted points of one score, by row, for the feasible nodes."""
        cdef View view = self.view
        cdef int i
        memset(view.total, 0, view.count * sizeof(double))
        self.rate(score, weight, view.total)
        return {
            i if view.rows == NULL else view.rows[i]: <long long>view.total[i]
            for i in range(view.count)
            if not view.refused[i]
        }

    def diagnose(self, list filters, int row=-1):
        """Returns a mask for each filter, of the nodes that report its reason, and a column of the nodes' verdicts.

        A node reports the first filter that it fails, and any that it fails directly after whose reason `joins` that
        one. If `row` is given, only that node is checked, and each result has one entry.
        """
        cdef Filter each
        cdef array.array mask
        cdef int i, count = 1 if row >= 0 else self.view.size
        cdef array.array verdicts = new_ints(count)
        cdef int* verdict = verdicts.data.as_ints
        cdef int* settled = self.view.refused
        cdef int* blamed
        if row >= self.view.size:
            raise IndexError(row)
        self.prepare(filters)
        self.screen([], &row if row >= 0 else NULL, count)
        masks = []
        for each in filters:
            mask = new_ints(count)
            blamed = mask.data.as_ints
            if not each.reason.joins:
                with nogil:
                    for i in range(count):
                        settled[i] |= verdict[i]
            each.mark(self.view, blamed)
            with nogil:
                for i in range(count):
                    blamed[i] = 0 if settled[i] else blamed[i]
                    verdict[i] |= blamed[i]
            masks.append(mask)
        self.view.look_at(NULL, 0)
        return masks, verdicts

    cdef int prepare(self, list filters) except -1:
        for each in filters:
            self.ready(<Filter?>each)
        return 0

    cdef int ready(self, Reader reader) except -1:
        if reader is None or reader.length < self.view.size:
            raise ValueError("a column is shorter than the node table")
        return reader.prepare(self.view)

    cdef int screen(self, list filters, const int* rows, int count) except -1:
        """Points the view at `rows` and fills `view.refused`. `Insufficient` filters are run three at a time."""
        cdef Demand first = None, second = None, third
        self.view.look_at(rows, count)
        memcpy(self.view.refused, self.view.ints(self.absent.data.as_ints, 0), count * sizeof(int))
        for each in filters:
            if type(each) is NoDevices and first is not None:
                # It may search a node, so it is spared those that lack resources.
                mark_insufficient(self.view, first, second, second, self.view.refused)
                first = None
            if type(each) is not Insufficient:
                (<Filter>each).mark(self.view, self.view.refused)
            elif first is None:
                first = second = (<Insufficient>each).demand
            elif second is first:
                second = (<Insufficient>each).demand
            else:
                third = (<Insufficient>each).demand
                with nogil:
                    mark_insufficient(self.view, first, second, third, self.view.refused)
                first = None
        if first is not None:
            with nogil:
                mark_insufficient(self.view, first, second, second, self.view.refused)
        return 0

    cdef int rate(self, Score score, double weight, double* total) except -1:
        self.ready(score)
        return score.add(self.view, weight, total)


cdef inline double jitter(unsigned int place, unsigned int seed) noexcept nogil:
    """A pseudo-random amount below half a point. Totals are whole numbers, so it breaks ties and changes no order."""
    cdef unsigned int mixed = (place + seed) * 0x9E3779B1U
    mixed = (mixed ^ (mixed >> 15) ^ seed) * 0x85EBCA6BU
    mixed = (mixed ^ (mixed >> 13)) * 0xC2B2AE35U
    return <int>(mixed >> 1) * (1.0 / 4294967296.0)
