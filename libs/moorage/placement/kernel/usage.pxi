# What filters and scores read about the usage of nodes: pods per topology domain, and the demand for a resource.

cdef class DomainCounts(Reader):
    """Sums a column of pod counts by topology domain, leaving out the `excluded` nodes.

    Domain 0 stands for the nodes that lack the topology label, and its sum is always 0.
    """

    cdef array.array counts, domains, excluded, sums
    cdef int domain_count, total

    def __cinit__(self, counts, domains, int domain_count, excluded=None):
        self.counts = self.read(counts, b"i")
        self.domains = self.read(domains, b"i")
        self.excluded = None if excluded is None else self.read(excluded, b"i")
        self.domain_count = max(domain_count, 1)
        self.sums = new_ints(self.domain_count)

    cdef const int* around(self, View view, const int* domain, int slot) noexcept nogil:
        """The pod count of each node's `domain`. The lookup has its own loop, so that the caller's loop vectorises."""
        cdef const int* sums = self.sums.data.as_ints
        cdef int* out = view.gathered_ints[slot]
        cdef unsigned int last = self.domain_count - 1
        cdef int i, count = view.count
        for i in range(count):
            out[i] = sums[domain[i] if <unsigned int>domain[i] <= last else 0]
        return out

    cdef int prepare(self, View view) except -1:
        cdef const int* counts = self.counts.data.as_ints
        cdef const int* domain = self.domains.data.as_ints
        cdef const int* excluded = NULL if self.excluded is None else self.excluded.data.as_ints
        cdef int* sums = self.sums.data.as_ints
        cdef int* occupied = view.gathered_ints[0]
        cdef int i, row, found = 0, total = 0, size = view.size, domain_count = self.domain_count
        with nogil:
            memset(sums, 0, domain_count * sizeof(int))
            # List the rows that have pods first, without branching. A branch on each node would often be mispredicted.
            for row in range(size):
                occupied[found] = row
                found += counts[row] != 0
            for i in range(found):
                row = occupied[i]
                if 0 < domain[row] < domain_count and not (excluded != NULL and excluded[row]):
                    sums[domain[row]] += counts[row]
                    total += counts[row]
        self.total = total
        return 0


cdef class Demand(Reader):
    """The `amount` of one resource that a pod requests, with columns of what each node uses and of its limit."""

    cdef array.array used, limit
    cdef double amount

    def __init__(self, used, limit, double amount):
        self.used = self.read(used, b"d")
        self.limit = self.read(limit, b"d")
        self.amount = amount


cdef struct Columns:
    const double* used
    const double* limit
    double amount


cdef inline Columns columns_of(View view, Demand demand, int slot) noexcept nogil:
    cdef const double* used = view.reals(demand.used.data.as_doubles, slot)
    return Columns(used, view.reals(demand.limit.data.as_doubles, slot + 1), demand.amount)


# The attachment limit of a driver that has none. Other parts use NO_LIMIT as a number above any real value.
UNLIMITED = 2.0**62
cdef double NO_LIMIT = UNLIMITED


cdef class FullestDriver(Demand):
    """The demand for volume attachments. Each node is judged by the driver that would be fullest with the pod added.

    A driver with no limit on a node is left out there. With `levelled` it is given a limit instead: the most volumes
    that any node would have or allows.
    """

    cdef list drivers
    cdef bint levelled

    def __init__(self, list drivers, bint levelled):
        """Each driver is three columns: the volumes attached, the limit, and the volumes that the pod would add."""
        self.drivers = [[self.read(column, b"d") for column in driver] for driver in drivers]
        self.levelled = levelled
        self.used = new_reals(self.length if drivers else 0)
        self.limit = self.read(array.copy(self.used), b"d")

    cdef int prepare(self, View view) except -1:
        cdef array.array attached, limit, new
        cdef double* used = self.used.data.as_doubles
        cdef double* room = self.limit.data.as_doubles
        cdef double stand_in, count, allowed
        cdef bint fuller
        cdef int row, size = view.size
        memset(used, 0, size * sizeof(double))
        memset(room, 0, size * sizeof(double))
        for attached, limit, new in self.drivers:
            with nogil:
                stand_in = 0
                for row in range(size if self.levelled else 0):
                    count = attached.data.as_doubles[row] + new.data.as_doubles[row]
                    allowed = limit.data.as_doubles[row]
                    stand_in = most(stand_in, count if allowed == NO_LIMIT else allowed)
                for row in range(size):
                    count = attached.data.as_doubles[row] + new.data.as_doubles[row]
                    allowed = limit.data.as_doubles[row]
                    allowed = stand_in if allowed == NO_LIMIT else allowed
                    fuller = (allowed > 0) & (count * room[row] >= used[row] * allowed)
                    used[row] = count if fuller else used[row]
                    room[row] = allowed if fuller else room[row]
        return 0
